"""A sentence a line, with each word joined to its tag: `word/TAG` or `word_TAG`."""

from dataclasses import dataclass

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.spans import Spans
from seqprob.data.tagged.layout import Block, Layout, Lines, check_free_of, spelled, spelling

SEPARATORS = {"word/TAG": "/", "word_TAG": "_"}


@dataclass(frozen=True)
class Inline(Layout):
    """A token is split at its last separator, so the word may hold others."""

    separator: str = "/"
    sentence_end = "\n"

    @property
    def name(self) -> str:
        return f"word{self.separator}TAG"

    def parse(self, lines: Lines) -> Block:
        tokens, offsets = Spans.cut(lines.text)
        starts, ends = tokens.bounds.T
        separators = np.append(-1, np.flatnonzero(tokens.text == ord(self.separator)))
        cuts = separators[np.searchsorted(separators, ends) - 1].astype(np.int32)
        whole = (cuts > starts) & (cuts < ends - 1)
        lines.require(whole, tokens, lambda i: f"expected {self.name}, not {spelling(tokens, i)}")
        words, tags = np.stack([starts, cuts], 1), np.stack([cuts + 1, ends], 1)
        text = tokens.text
        return Block(lines, Spans(text, words), [Spans(text, tags)], offsets, offsets[:0])

    def retag(self, block: Block, tags: np.ndarray, names: list[str]) -> str:
        check_free_of(" \t\r\n" + self.separator, names, "tag", self.name)
        return super().retag(block, tags, names)

    def write(self, corpus: Corpus) -> str:
        names = list(corpus.packed.tag_names)
        check_free_of(" \t\r\n", corpus.words, "word", self.name)
        check_free_of(" \t\r\n" + self.separator, names, "tag", self.name)
        sentences = spelled(corpus, corpus.words, [self.separator + name for name in names])
        return "".join(" ".join(tokens) + "\n" for tokens in sentences)
