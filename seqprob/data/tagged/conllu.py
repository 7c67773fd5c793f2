"""CoNLL-U, the format of Universal Dependencies."""

import re
from dataclasses import dataclass

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.spans import SpanIndex
from seqprob.data.tagged.layout import (
    Block,
    Layout,
    Lines,
    check_free_of,
    group,
    is_filled,
    spelled,
    spelling,
)

COLUMNS = {"upos": (3,), "xpos": (4,), "upos+feats": (3, 5)}

_WIDTH = 10
_NOT_A_WORD, _MALFORMED = 0, -1
_ID = re.compile(r"([1-9][0-9]{0,8})|[0-9]+[-.][0-9]+")


def _word_number(id_: str) -> int:
    """A word's number. Ranges and empty nodes are no words."""
    match = _ID.fullmatch(id_)
    return _MALFORMED if match is None else int(match[1] or _NOT_A_WORD)


@dataclass(frozen=True)
class Conllu(Layout):
    """Tags from one of `COLUMNS`. UPOS with features is spelled as in `NOUN|Number=Sing`."""

    column: str = "upos"
    wordless = re.compile(r" *(#|[0-9]+[-.])")

    @property
    def name(self) -> str:
        return self.column

    def parse(self, lines: Lines) -> Block:
        fields, line_offsets = lines.cut_at_tabs()
        starts, widths = line_offsets[:-1], np.diff(line_offsets)
        firsts = fields.take(starts)
        is_blank = (widths == 1) & ~is_filled(firsts)
        is_comment = fields.text[firsts.bounds[:, 0]] == ord("#")
        is_row = ~is_blank & ~is_comment
        lines.require(
            ~is_row | (widths == _WIDTH),
            firsts,
            lambda i: f"expected {_WIDTH} columns parted by tabs, but found {widths[i]}",
        )
        columns = (0, 1, *COLUMNS[self.column])
        ids, words, *tags = (fields.take(starts[is_row] + column) for column in columns)
        filled = np.logical_and.reduce(list(map(is_filled, (ids, words, *tags))))
        lines.require(filled, ids, lambda _: "a column is empty; CoNLL-U writes _ for no value")

        index = SpanIndex(ids)
        numbers = np.array(list(map(_word_number, index.distinct.strings())), int)[index.ids]
        lines.require(numbers != _MALFORMED, ids, lambda i: f"{spelling(ids, i)} is no word number")
        kept = np.flatnonzero(numbers != _NOT_A_WORD)
        is_word, opens = np.zeros_like(is_row), np.zeros_like(is_row)
        is_word[np.flatnonzero(is_row)[kept]] = True
        for marker in re.finditer(rb"# ?newdoc\b", lines.text):
            line = np.searchsorted(firsts.bounds[:, 0], marker.start(), "right") - 1
            opens[line] |= firsts.bounds[line, 0] == marker.start()
        offsets, documents = group(is_word, is_blank, opens)

        words, rising = words.take(kept), np.diff(numbers[kept], prepend=0) > 0
        rising[offsets[:-1]] = True
        lines.require(rising, words, lambda _: "word numbers start again with no blank line before")
        return Block(lines, words, [part.take(kept) for part in tags], offsets, documents)

    def check_tags(self, block: Block, ids: np.ndarray, names: list[str]) -> None:
        # Some treebanks give no XPOS to some words, so there `_` is a tag like any other.
        if "_" in names and (self.column != "xpos" or len(names) == 1):
            problem = f"this word has no {self.column.partition('+')[0].upper()} tag"
            block.lines.require(ids != names.index("_"), block.words, lambda _: problem)

    def _fields(self, names: list[str]) -> list[list[str]]:
        check_free_of("\t\r\n", names, "tag", "CoNLL-U")
        if self.column != "upos+feats":
            return [[name] for name in names]
        return [[tag, features or "_"] for tag, _, features in (n.partition("|") for n in names)]

    def retag(self, block: Block, tags: np.ndarray, names: list[str]) -> str:
        return block.retagged(tags, self._fields(names))

    def write(self, corpus: Corpus) -> str:
        check_free_of("\t\r\n", corpus.words, "word", "CoNLL-U")
        endings = []
        for fields in self._fields(list(corpus.packed.tag_names)):
            row = dict(zip(COLUMNS[self.column], fields, strict=True))
            endings.append("".join(f"\t{row.get(n, '_')}" for n in range(2, _WIDTH)) + "\n")
        sentences = list(filter(None, spelled(corpus, corpus.words, endings)))
        numbers = [f"{n + 1}\t" for n in range(max(map(len, sentences), default=0))]
        return "".join("".join(map(str.__add__, numbers, rows)) + "\n" for rows in sentences)
