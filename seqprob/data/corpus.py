"""Dictionary-encoded text."""

import operator
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from seqprob.data.packed import Packed, held_out_mask
from seqprob.data.tokenizer import Tokenizer, TokenizerSource
from seqprob.ops.segments import offsets_of
from seqprob.runtime import memory
from seqprob.runtime.files import PathLike

Symbol = TypeVar("Symbol", bound=Hashable)


def number_distinct(symbols: Sequence[Symbol]) -> tuple[Tensor, list[Symbol]]:
    """Int32 ids in order of first appearance, and the symbols that they stand for."""
    first_seen: dict[Symbol, int] = {}
    firsts = np.fromiter(map(first_seen.setdefault, symbols, count()), np.int64, len(symbols))
    ranks = np.cumsum(firsts == np.arange(len(symbols)), dtype=np.int32) - 1
    return torch.from_numpy(ranks[firsts]), list(first_seen)


@dataclass(frozen=True, repr=False, eq=False)
class Corpus:
    """Sentences as indices into their own list of distinct words, spelled as in the source.

    Make one with `Corpus.read` or `Corpus.from_sentences`. Iterating gives token lists, or lists
    of `(word, tag)`.

    Attributes:
        packed: The indices, the sentence offsets and any tags.
        words: The distinct words.
        document_offsets: `[documents + 1]`, in sentences.
        tokenizer: What cut the text; None if it came as tokens.
        holds_ids: The tokens were given as integers, which a vocabulary takes as its own ids.
    """

    packed: Packed
    words: list[str]
    document_offsets: Tensor
    tokenizer: Tokenizer | None = None
    holds_ids: bool = False

    @staticmethod
    def read(
        path: PathLike | Sequence[PathLike],
        tokenizer: TokenizerSource = None,
        encoding: str = "utf-8",
    ) -> "Corpus":
        """Read text files, plain or compressed; `-` is standard input. Each is one document."""
        from seqprob.data.sources import read_corpus

        return read_corpus(path, Tokenizer.of(tokenizer), encoding)

    @staticmethod
    def from_sentences(sentences: Iterable[Any], tokenizer: TokenizerSource = None) -> "Corpus":
        """One sentence for each string, token list, id list or list of `(word, tag)`."""
        from seqprob.data.encoding import encode_sentences

        return encode_sentences(sentences, Tokenizer.of(tokenizer))

    @staticmethod
    def concatenate(parts: Sequence["Corpus"]) -> "Corpus":
        """One corpus that holds the documents of all the parts."""
        if len(parts) == 1:
            return parts[0]
        filled = [part for part in parts if part.token_count] or parts
        if len({(part.tags is None, part.holds_ids) for part in filled}) > 1:
            raise ValueError("tagged sentences, untagged sentences and ids cannot be mixed")
        word_maps, words = merge_lists([part.words for part in parts])
        tag_maps, tag_names = merge_lists([part.packed.tag_names for part in parts])
        renumbered = [
            Packed(
                memory.gather(word_map, part.ids),
                part.offsets,
                None if part.tags is None else tag_map[part.tags],
                tuple(tag_names),
            )
            for part, word_map, tag_map in zip(parts, word_maps, tag_maps, strict=True)
        ]
        documents = offsets_of(torch.cat([part.document_offsets.diff() for part in parts]))
        return replace(
            filled[0],
            packed=Packed.concatenate(renumbered),
            words=words,
            document_offsets=documents,
        )

    @property
    def ids(self) -> Tensor:
        return self.packed.ids

    @property
    def offsets(self) -> Tensor:
        return self.packed.offsets

    @property
    def tags(self) -> Tensor | None:
        return self.packed.tags

    @property
    def token_count(self) -> int:
        return len(self.ids)

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, index: int) -> list[Any]:
        index = range(len(self))[operator.index(index)]
        span = slice(*self.offsets[index : index + 2].tolist())
        words = list(map(self.words.__getitem__, self.ids[span].tolist()))
        if self.tags is None:
            return list(map(int, words)) if self.holds_ids else words
        tags = map(self.packed.tag_names.__getitem__, self.tags[span].tolist())
        return list(zip(words, tags, strict=True))

    def __iter__(self) -> Iterator[list[Any]]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"Corpus({len(self):,} sentences, {self.token_count:,} tokens)"

    def word_counts(self) -> Tensor:
        """`[len(words)]`: how often each occurs."""
        return torch.bincount(self.ids, minlength=len(self.words))

    def as_one_document(self) -> Self:
        return replace(self, document_offsets=torch.tensor([0, len(self)]))

    def without_blanks(self) -> Self:
        """The sentences that have tokens."""
        filled = self.packed.lengths > 0
        if filled.all():
            return self
        packed = replace(self.packed, offsets=self.offsets.unique_consecutive())
        documents = offsets_of(filled)[self.document_offsets].unique_consecutive()
        return replace(self, packed=packed, document_offsets=documents)

    def split(self, fraction: float) -> tuple[Self, Self]:
        """(the rest, about `fraction` of the sentences), cut by documents or in long blocks."""
        held = held_out_mask(self.document_offsets, fraction)
        return self._keep(~held), self._keep(held)

    def _keep(self, mask: Tensor) -> Self:
        """The marked sentences. A gap ends a document."""
        cuts = torch.cat([self.document_offsets, (~mask).nonzero()[:, 0]])
        packed = self.packed.select(mask.nonzero()[:, 0])
        return replace(self, packed=packed, document_offsets=offsets_of(mask)[cuts].unique())


def merge_lists(lists: Sequence[Sequence[str]]) -> tuple[tuple[Tensor, ...], list[str]]:
    """For each list, its entries' places in the union; and the union."""
    ids, union = number_distinct(list(chain.from_iterable(lists)))
    return ids.split([len(entries) for entries in lists]), union
