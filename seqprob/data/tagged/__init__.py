"""Files of tagged text: CoNLL-U, columns, and word/TAG."""

from seqprob.data.tagged.choice import Tags, choose_layout, looks_like_columns, named_layout
from seqprob.data.tagged.conllu import COLUMNS
from seqprob.data.tagged.layout import Block, Layout
from seqprob.data.tagged.reader import sentence_runs, tagged_parts
from seqprob.data.tagged.tag_maps import TagMapSource, resolve_tag_map

__all__ = [
    "COLUMNS",
    "Block",
    "Layout",
    "TagMapSource",
    "Tags",
    "choose_layout",
    "looks_like_columns",
    "named_layout",
    "resolve_tag_map",
    "sentence_runs",
    "tagged_parts",
]
