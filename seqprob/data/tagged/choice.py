"""Which layout a file has."""

import re
from collections import Counter

from seqprob.data.file_kinds import SAMPLE, check_plain_text, is_conllu
from seqprob.data.tagged.columns import NAMED_COLUMNS, Columns
from seqprob.data.tagged.conllu import COLUMNS, Conllu
from seqprob.data.tagged.inline import SEPARATORS, Inline
from seqprob.data.tagged.layout import Layout
from seqprob.data.tokenizer import split_fields
from seqprob.runtime.files import PathLike, display_name

Tags = str | int
"""Where a file's tags are: `upos`, `xpos` or `upos+feats` in CoNLL-U; `word/TAG` or `word_TAG`; a
column's number, or `pos`, `chunk` or `ner`; or `auto`, which goes by the look of the file."""

_QUOTED_ROW = re.compile(r'"[^\t]+"(\t"[^\t]*")+')


def named_layout(tags: Tags) -> Layout:
    """The layout that a value of `tags=` other than `auto` stands for."""
    if isinstance(tags, str):
        if tags.lower() in COLUMNS:
            return Conllu(tags.lower())
        if tags in SEPARATORS:
            return Inline(SEPARATORS[tags])
        tags = int(tags) if re.fullmatch(r"-?[0-9]+", tags) else NAMED_COLUMNS.get(tags, tags)
    if isinstance(tags, int) and not isinstance(tags, bool) and tags not in (0, 1):
        return Columns(tags)
    names = ", ".join(["auto", *COLUMNS, *SEPARATORS, *NAMED_COLUMNS])
    raise ValueError(f"tags must be one of {names}, or a column from 2 up, not {tags!r}")


def choose_layout(path: PathLike, start: str, tags: Tags, usual: Tags | None = None) -> Layout:
    """The layout of a file whose text begins with `start`.

    Under `auto`, the tags are where `usual` says if the file has such a place, and otherwise they
    are UPOS or the last column.
    """
    name, rows = display_name(path), _rows(start)
    if not (conllu := is_conllu(path, start)):
        check_plain_text(path, start)
    if rows and all(map(_QUOTED_ROW.fullmatch, rows)):
        raise ValueError(f"{name} has quotes around every field; export it without them")
    if tags != "auto":
        layout = named_layout(tags)
    else:
        layout = Conllu() if conllu else _recognise(name, rows, start)
        if usual is not None and not isinstance(layout, Inline):
            known = named_layout(usual)
            layout = known if type(known) is type(layout) else layout
    if conllu and not isinstance(layout, Conllu):
        raise ValueError(f"{name} is a CoNLL-U treebank; its tags are {', '.join(COLUMNS)}")
    if not isinstance(layout, Columns):
        return layout
    tabs, width, _ = _shape(rows)
    if not -max(width, 2) < layout.column <= width:
        if tags != "auto":
            raise ValueError(f"{name} has {width} columns, so it has no tags in column {tags}")
        layout = Columns()
    return Columns(layout.column, width, tabs)


def _rows(start: str) -> list[str]:
    """The first lines that surely hold words."""
    lines = (line.rstrip(" \t") for line in start[:SAMPLE].split("\n")[:-1] or [start[:SAMPLE]])
    filled = [line for line in lines if line and not line.startswith("-DOCSTART-")]
    return [line for line in filled if line[0] != "#"] or filled


def _shape(rows: list[str]) -> tuple[bool, int, int]:
    """Whether tabs part the columns, their usual number, and how many rows have that many."""
    tabs = 2 * sum("\t" in row for row in rows) > len(rows)
    widths = Counter(len(row.split("\t") if tabs else split_fields(row)) for row in rows)
    return tabs, *(widths.most_common(1) or [(2, 0)])[0]


def looks_like_columns(start: str, least: int) -> bool:
    """Whether a text begins with `least` or more lines of one width, grouped by blank lines."""
    rows = _rows(start)
    even = _shape(rows)[2]
    grouped = re.search(r"\S[ \t]*\n[ \t]*\n", start[:SAMPLE]) is not None
    return grouped and even >= max(least, 0.75 * len(rows))


def _recognise(name: str, rows: list[str], start: str) -> Layout:
    # A tag may hold the other separator, so the one that more tokens have wins. Columns of tags
    # may hold one too, but then the first token of a line does not.
    tokens, firsts = split_fields(" ".join(rows)), [split_fields(row)[0] for row in rows]
    mark = max(SEPARATORS.values(), key=lambda mark: _share_with(mark, tokens))
    if min(_share_with(mark, tokens), _share_with(mark, firsts)) > 0.5:
        return Inline(mark)
    tabs, width, _ = _shape(rows)
    if tabs or width == 2 or looks_like_columns(start, 1):
        return Columns()
    raise ValueError(
        f"{name} shows no tags: expected CoNLL-U, word/TAG, word_TAG, or a word a line with its "
        "tags beside it; if it is one of those, name it with --tags (in Python, tags=)"
    )


def _share_with(mark: str, tokens: list[str]) -> float:
    return sum(mark in token[1:-1] for token in tokens) / max(len(tokens), 1)
