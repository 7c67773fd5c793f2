"""A word a line with its tags beside it, as in CoNLL-2000, 2002 and 2003."""

import re
from dataclasses import dataclass, replace

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.spans import Spans
from seqprob.data.tagged.layout import (
    Block,
    Layout,
    Lines,
    check_free_of,
    group,
    is_filled,
    spelled,
)

NAMED_COLUMNS = {"pos": 2, "chunk": 3, "ner": -1}

_DOCUMENT = re.compile(rb"-DOCSTART-")


@dataclass(frozen=True)
class Columns(Layout):
    """The word comes first, and a blank line ends a sentence.

    Attributes:
        column: That of the tag, counted from 1, or from -1 at the right.
        width: How many columns each line has.
        tabs: Whether only tabs part them, so that a word may hold spaces.
    """

    column: int = -1
    width: int = 2
    tabs: bool = True
    wordless = re.compile(_DOCUMENT.pattern.decode())

    @property
    def name(self) -> int:
        return self.column

    def parse(self, lines: Lines) -> Block:
        fields, line_offsets = lines.cut_at_tabs() if self.tabs else Spans.cut(lines.text)
        starts, widths = line_offsets[:-1], np.diff(line_offsets)
        ends = np.flatnonzero(fields.text == ord("\n"))
        whole = Spans(fields.text, np.stack([np.append(0, ends[:-1] + 1), ends], 1))
        is_blank, heads = ~is_filled(whole), whole.bounds[:, 0]
        opens = np.isin(heads, [found.start() for found in _DOCUMENT.finditer(lines.text)])
        # `#` is also a word, so a line of the usual width is never a comment.
        is_comment = (fields.text[heads] == ord("#")) & (widths != self.width)
        is_comment &= (widths == 1) | (not self.tabs) & (widths > self.width)
        is_token = ~(is_blank | opens | is_comment)
        lines.require(
            ~is_token | (widths == self.width),
            whole,
            lambda i: (
                f"expected {self.width} columns as on the lines before, but found {widths[i]}"
            ),
        )
        column = self.column - 1 if self.column > 0 else self.width + self.column
        words, tags = fields.take(starts[is_token]), fields.take(starts[is_token] + column)
        lines.require(is_filled(words) & is_filled(tags), words, lambda _: "a column is empty")
        return Block(lines, words, [tags], *group(is_token, is_blank | opens, opens))

    def check_tags(self, block: Block, ids: np.ndarray, names: list[str]) -> None:
        if self.width == 1:
            raise block.lines.error(block.words.bounds[0, 0], "this word has no tag beside it")

    def retag(self, block: Block, tags: np.ndarray, names: list[str]) -> str:
        """The new tags go in a column of their own, at the right, as conlleval takes them."""
        check_free_of("\t\r\n" if self.tabs else " \t\r\n", names, "tag", "columns")
        ends = np.flatnonzero(block.words.text == ord("\n"))
        ends = ends[np.searchsorted(ends, block.words.bounds[:, 1])]
        places = Spans(block.words.text, np.stack([ends, ends], 1))
        gap = "\t" if self.tabs else " "
        return replace(block, tags=[places]).retagged(tags, [[gap + name] for name in names])

    def write(self, corpus: Corpus) -> str:
        names = list(corpus.packed.tag_names)
        check_free_of("\t\r\n", corpus.words, "word", "columns")
        check_free_of("\t\r\n", names, "tag", "columns")
        sentences = spelled(corpus, corpus.words, [f"\t{name}\n" for name in names])
        return "".join("".join(rows) + "\n" for rows in sentences if rows)
