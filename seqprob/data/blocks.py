"""Blocks of a corpus before they are tokenised, so that threads and ranks can share that work."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, repeat
from typing import Any, NamedTuple

import numpy as np
import torch

from seqprob.data.corpus import Corpus
from seqprob.data.encoding import encode_lines
from seqprob.data.tokenizer import Tokenizer

BLOCK_SIZE = 1 << 23


class Texts(NamedTuple):
    """Documents that are quick to find and slower to load: a piece of a file, or some rows."""

    load: Callable[[], list[str]]
    size: int
    """Roughly, in bytes."""
    continues: bool = False
    """The first document goes on from the part before."""
    unfinished: bool = False
    """The last sentence goes on in the next part."""


class Parsed(NamedTuple):
    """Like `Texts`, for sentences that bring their own way of being cut."""

    load: Callable[[], Corpus]
    size: int
    continues: bool = False
    unfinished: bool = False


Part = Texts | Parsed


@dataclass(frozen=True)
class PendingBlock:
    """Consecutive parts of a corpus, which `read` tokenises."""

    parts: list[Part]
    tokenizer: Tokenizer

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def continues(self) -> bool:
        """False if the block is sure to open a document."""
        return self.parts[0].continues

    @property
    def unfinished(self) -> bool:
        """Whether its last sentence goes on as the first of the next block."""
        return self.parts[-1].unfinished

    def read(self, keep_blanks: bool = False) -> Corpus:
        """The sentences that are not blank, of which there may be none."""
        corpora: list[Corpus] = []
        for kind, group in groupby(self.parts, type):
            run: list[Any] = list(group)
            if kind is Texts:
                corpora.append(_encode(run, self.tokenizer))
            else:
                corpora += [replace(part.load(), continues=part.continues) for part in run]
        corpus = Corpus.concatenate(corpora)
        return corpus if keep_blanks else corpus.without_blanks()


def gather_parts(parts: Iterable[Part], size: int) -> Iterator[list[Part]]:
    """Runs of parts with at least half of `size` in each, so that small files cost little."""
    run: list[Part] = []
    held = 0
    for part in parts:
        run.append(part)
        held += part.size
        if 2 * held >= size or part.unfinished:
            yield run
            run, held = [], 0
    if run:
        yield run


def as_lines(documents: list[str]) -> list[str]:
    """Each document as a text file would give it: every line ended by `\\n`."""
    ended = [text if text[-1:] == "\n" else text + "\n" for text in documents]
    if any(map(str.__contains__, ended, repeat("\r"))):
        return [text.replace("\r\n", "\n").replace("\r", "\n") for text in ended]
    return ended


def _encode(parts: list[Texts], tokenizer: Tokenizer) -> Corpus:
    documents: list[str] = []
    continued = []
    for part in parts:
        if part.continues and documents:
            continued.append(len(documents))
        documents += part.load()
    documents = as_lines(documents)
    if tokenizer.kind == "prose":
        from seqprob.data.prose import cut_sentences

        documents = list(map(cut_sentences, documents))
    corpus = encode_lines("".join(documents), tokenizer)
    if len(documents) > len(continued) + 1:
        lines = np.fromiter(map(str.count, documents, repeat("\n")), np.int64, len(documents))
        edges = np.delete(np.append(0, lines.cumsum()), continued)
        corpus = replace(corpus, document_offsets=torch.from_numpy(edges))
    return replace(corpus, continues=parts[0].continues)
