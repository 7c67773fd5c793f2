"""Reading a tagged file in blocks of whole sentences."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, repeat

from seqprob.data.corpus import Corpus
from seqprob.data.tagged.choice import Tags, choose_layout
from seqprob.data.tagged.layout import Block, Layout, Lines
from seqprob.runtime.files import PathLike, display_name


def read_blocks(path: PathLike, texts: Iterable[str], layout: Layout) -> Iterator[Block]:
    """Parse `texts`, the file in runs of whole lines."""
    number, waiting = 1, ""
    for text in chain(texts, [None]):
        if text is None:
            text, waiting = waiting, ""
        else:
            if " \n" in text or "\t\n" in text:
                text = "\n".join(map(str.rstrip, text.split("\n"), repeat(" \t")))
            text, end, waiting = (waiting + text).rpartition(layout.sentence_end)
            text += end
        if text:
            yield layout.parse(Lines(text.encode(), display_name(path), number))
            number += text.count("\n")


def tagged_corpora(
    path: PathLike,
    texts: Iterator[str],
    tags: Tags | None,
    usual: Tags | None = None,
) -> Iterator[Corpus]:
    """A file's sentences, block by block. Without `tags` they are the words alone.

    See `choose_layout` for `usual`.
    """
    start = next(texts, "")
    if not start.strip() and not (start := start + "".join(texts)).strip():
        return
    layout = choose_layout(path, start, "auto" if tags is None else tags, usual)
    for block in read_blocks(path, chain([start], texts), layout):
        if tags is None or not len(block.words):
            yield block.corpus()
        else:
            ids, names = block.read_tags()
            layout.check_tags(block, ids, names)
            yield replace(block.corpus((ids, names)), tag_place=layout.name)
