"""What the layouts of tagged files share: finding fields in bytes, and putting new tags in."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from seqprob.data.corpus import Corpus
from seqprob.data.packed import Packed
from seqprob.data.spans import SpanIndex, Spans
from seqprob.ops.segments import split_list

TAB, NEWLINE, SPACE = 9, 10, 32


@dataclass(frozen=True)
class Lines:
    """Whole sentences from a file, with no white space at the end of a line."""

    text: bytes
    source: str
    first_number: int

    def error(self, position: int, problem: str) -> ValueError:
        """An error that names the line of the byte at `position`."""
        number = self.first_number + self.text.count(b"\n", 0, position)
        return ValueError(f"{self.source}, line {number}: {problem}")

    def require(self, good: np.ndarray, fields: Spans, problem: Callable[[int], str]) -> None:
        """Raise `problem(i)`, with the line of field i, for the first i that is not good."""
        if not good.all():
            first = int(good.argmin())
            raise self.error(int(fields.bounds[first, 0]), problem(first))

    def cut_at_tabs(self) -> tuple[Spans, np.ndarray]:
        """`Spans.cut` for fields that may be empty or hold spaces. A blank line has one field."""
        text = Spans.padded(self.text)
        ends = np.flatnonzero(text - np.uint8(TAB) <= NEWLINE - TAB)
        bounds = np.empty((len(ends), 2), np.int32)
        bounds[:1, 0], bounds[1:, 0], bounds[:, 1] = 0, ends[:-1] + 1, ends
        if b" " in self.text:
            _trim(text, bounds)
        return Spans(text, bounds), np.append(0, np.flatnonzero(text[ends] == NEWLINE) + 1)


def _trim(text: np.ndarray, bounds: np.ndarray) -> None:
    """Move the edges of fields past the spaces around them. A field of spaces stays as it is."""
    padded = np.flatnonzero((text[bounds[:, 0]] == SPACE) | (text[bounds[:, 1] - 1] == SPACE))
    if len(padded):
        solid = np.flatnonzero(text != SPACE)
        first, after = np.searchsorted(solid, bounds[padded]).T
        filled = first < after
        bounds[padded[filled]] = np.stack([solid[first], solid[after - 1] + 1], 1)[filled]


def is_filled(fields: Spans) -> np.ndarray:
    return fields.bounds[:, 1] > fields.bounds[:, 0]


def spelling(fields: Spans, index: int) -> str:
    """One field, quoted for a message."""
    return repr(fields.take(np.array([index])).strings()[0][:40])


def group(is_token: np.ndarray, is_blank: np.ndarray, opens: np.ndarray) -> tuple[np.ndarray, ...]:
    """From flags for each line: the offsets of sentences, and the sentences that open documents."""
    before = np.cumsum(is_token)
    offsets = np.unique(np.concatenate([[0], before[is_blank], before[-1:]]))
    return offsets, np.searchsorted(offsets, before[opens])


@dataclass(frozen=True)
class Block:
    """The words in some lines of a file, and the places of their tags."""

    lines: Lines
    words: Spans
    tags: list[Spans]
    """The fields that make up a tag. `retagged` replaces them."""
    offsets: np.ndarray
    documents: np.ndarray
    """The sentences that open a document."""

    def corpus(self, tags: tuple[np.ndarray, list[str]] | None = None) -> Corpus:
        """The sentences, with `tags` as indices into their names.

        The first document continues that of the block before, so it may be empty.
        """
        words = SpanIndex(self.words)
        ids, names = (None, ()) if tags is None else (torch.from_numpy(tags[0]), tuple(tags[1]))
        packed = Packed(torch.from_numpy(words.ids), torch.from_numpy(self.offsets), ids, names)
        documents = torch.tensor([0, *self.documents.tolist(), len(packed)])
        return Corpus(packed, words.distinct.strings(), documents)

    def read_tags(self) -> tuple[np.ndarray, list[str]]:
        """Each token's tag as an index, and the names. A second field is added after a bar."""
        index = SpanIndex(self.tags[0])
        ids: np.ndarray = index.ids
        names = index.distinct.strings()
        for fields in self.tags[1:]:
            index = SpanIndex(fields)
            endings = ["" if part == "_" else f"|{part}" for part in index.distinct.strings()]
            pairs, ids = np.unique(ids * np.int64(len(endings)) + index.ids, return_inverse=True)
            names = [names[pair // len(endings)] + endings[pair % len(endings)] for pair in pairs]
        return ids.astype(np.int32), names

    def retagged(self, tags: np.ndarray, spellings: list[list[str]]) -> str:
        """The lines with new tags: `spellings[tag]` has a string for each of the tag's fields."""
        bounds = np.stack([fields.bounds for fields in self.tags], 1).reshape(-1)
        kept = np.concatenate([[0], bounds, [len(self.lines.text)]]).reshape(-1, 2)
        fields = [field.encode() for tag in spellings for field in tag]
        edges = np.cumsum([len(self.lines.text), *map(len, fields)])
        new = np.stack([edges[:-1], edges[1:]], 1).reshape(len(spellings), len(self.tags), 2)
        pieces = np.empty((2 * len(kept) - 1, 2), np.int64)
        pieces[::2], pieces[1::2] = kept, new[tags].reshape(-1, 2)
        lengths = pieces[:, 1] - pieces[:, 0]
        places = np.repeat(pieces[:, 1] - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
        source = np.frombuffer(b"".join([self.lines.text, *fields]), np.uint8)
        return source[places].tobytes().decode()


class Layout(ABC):
    """One way of writing tagged sentences in a file."""

    sentence_end = "\n\n"
    wordless: ClassVar[re.Pattern[str] | None] = None
    """How lines start that hold no word, such as those that open a document."""

    @property
    @abstractmethod
    def name(self) -> str | int:
        """The value of `tags=` that chooses this layout."""

    @abstractmethod
    def parse(self, lines: Lines) -> Block:
        """Find the words and tags, or raise `ValueError` with the first bad line."""

    @abstractmethod
    def write(self, corpus: Corpus) -> str:
        """Tagged sentences as text."""

    def check_tags(self, block: Block, ids: np.ndarray, names: list[str]) -> None:  # noqa: B027
        """Raise `ValueError` if the tags read from a block show that it has none."""

    def retag(self, block: Block, tags: np.ndarray, names: list[str]) -> str:
        """The lines of a block with `tags[N]`, which index `names`, written into them."""
        return block.retagged(tags, [[name] for name in names])


def check_free_of(characters: str, strings: list[str], what: str, layout: str) -> None:
    """Refuse to write what would read back as something else."""
    joined = "".join(strings)
    if "" in strings or any(character in joined for character in characters):
        bad = next(s for s in strings if not s or any(character in s for character in characters))
        raise ValueError(f"the {what} {bad!r} cannot be written as {layout}; choose another format")


def spelled(corpus: Corpus, words: list[str], tags: list[str]) -> list[list[str]]:
    """For each sentence, `words[id] + tags[tag]` of its tokens."""
    ids, tag_ids = corpus.ids.numpy(), corpus.packed.require_tags().numpy()
    tokens = np.array(words, object)[ids] + np.array(tags, object)[tag_ids]
    return split_list(tokens.tolist(), corpus.offsets)
