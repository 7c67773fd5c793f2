"""N-gram counts as an object."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from seqprob.data import (
    CorpusSource,
    Packed,
    Tokenizer,
    TokenizerSource,
    Vocabulary,
    VocabularySource,
    encode_training_text,
)
from seqprob.data.tokenizer import split_fields
from seqprob.models.ngram.excerpts import Excerpts, spared
from seqprob.models.ngram.smoothers import turing_counts
from seqprob.ops import trie as trie_ops
from seqprob.ops.trie.tables import MAX_ORDER
from seqprob.runtime.checks import check_integer
from seqprob.runtime.devices import resolve_device


class NGramCounts:
    """How often each n-gram up to some length occurs, with one `<s>` and `</s>` a sentence.

    `NGramLM.fit` takes these in place of a corpus, so one count serves many smoothers and orders.

    Args:
        corpus: A path, a `Corpus`, or sentences.
        order: The greatest length.
        vocabulary: Fixed words and ids; by default, those of the corpus.
        tokenizer: See `Tokenizer`.
        device: Where to count.

    Attributes:
        trie: The n-grams.
        counts: One for each row of the trie.
        sample: Some of the counted text. Tuning subtracts it to get held-out text.
    """

    def __init__(
        self,
        corpus: CorpusSource | Packed,
        order: int = 3,
        vocabulary: VocabularySource = None,
        tokenizer: TokenizerSource = None,
        device: str | torch.device = "cpu",
    ) -> None:
        check_integer("order", order, 1, MAX_ORDER)
        tokenizer = None if tokenizer is None else Tokenizer.of(tokenizer)
        fixed = None if vocabulary is None else Vocabulary.of(vocabulary, tokenizer)
        self.vocabulary, sentences = encode_training_text(corpus, fixed, tokenizer)
        bos, eos = self.vocabulary.bos_id, self.vocabulary.eos_id
        self._count(sentences.to(resolve_device(device)).stream(bos, eos), order)

    @classmethod
    def of_stream(cls, stream: Tensor, order: int, vocabulary: Vocabulary) -> Self:
        """The counts of `Packed.stream`."""
        new = cls.__new__(cls)
        new.vocabulary = vocabulary
        new._count(stream, order)
        return new

    def _count(self, stream: Tensor, order: int) -> None:
        bos, eos = self.vocabulary.bos_id, self.vocabulary.eos_id
        self.sample = spared(lambda a, b: Excerpts.whole(stream[a:b], bos), len(stream), order)
        self.trie, self.counts = trie_ops.count(stream, len(self.vocabulary), order, eos)

    @property
    def order(self) -> int:
        return self.trie.order

    @cached_property
    def suffixes(self) -> Tensor:
        """For each row, that of the n-gram without its first word."""
        return trie_ops.suffix_rows(self.trie)

    def __len__(self) -> int:
        """How many different n-grams were seen."""
        return int(self.counts.count_nonzero())

    def __repr__(self) -> str:
        return f"NGramCounts(order={self.order}, {len(self):,} n-grams)"

    def __getitem__(self, ngram: str | Sequence[str]) -> int:
        """The count of `"new york"` or `("new", "york")`. A word outside the vocabulary has 0."""
        words = split_fields(ngram) if isinstance(ngram, str) else list(ngram)
        check_integer("an n-gram's length", len(words), 1, self.order)
        if not all(word in self.vocabulary for word in words):
            return 0
        ids = self.trie.words.new_tensor([self.vocabulary[word] for word in words])
        row = ids[:1]
        for id_ in ids[1:, None]:
            row = trie_ops.find(self.trie, row, id_)
        return int(self.counts[row]) if row >= 0 else 0

    def most_common(
        self, k: int = 10, order: int | None = None
    ) -> list[tuple[tuple[str, ...], int]]:
        """The k commonest n-grams of one length, by default the greatest, with their counts."""
        check_integer("k", k, 0)
        level = self._level(order)
        counts, places = self.counts[level].sort(descending=True, stable=True)
        seen = counts[:k] > 0
        ngrams = self.trie.ngrams(level)[places[:k][seen]].tolist()
        spelled = [tuple(map(self.vocabulary.words.__getitem__, ids)) for ids in ngrams]
        return list(zip(spelled, counts[:k][seen].tolist(), strict=True))

    def counts_of_counts(self, order: int | None = None) -> Tensor:
        """Float64: entry c is how many n-grams occur c times, and entry 0 how many never do."""
        level, order = self._level(order), order or self.order
        n = torch.bincount(self.counts[level], minlength=2).double().cpu()
        size = len(self.vocabulary)
        if order == 1:  # <s> is no event
            n[int(self.counts[self.vocabulary.bos_id])] -= 1
        # </s> can only come last, and <s> only first.
        possible = (size - 1.0) ** min(order, 2) * n.new_tensor(size - 2.0) ** max(order - 2, 0)
        n[0] = possible - n[1:].sum()
        return n

    def good_turing(self, order: int | None = None) -> Tensor:
        """Entry c is the adjusted count c* = (c + 1) N(c + 1) / N(c), or c if either N is 0."""
        return turing_counts(torch.nn.functional.pad(self.counts_of_counts(order), (0, 1)))

    def __add__(self, other: "NGramCounts") -> Self:
        """The counts of both texts, over the words of both."""
        if not isinstance(other, NGramCounts):
            return NotImplemented
        if self.order != other.order:
            raise ValueError(f"cannot add counts of the orders {self.order} and {other.order}")
        device = self.trie.device
        parts: list[NGramCounts] = [self, other.to(device)]
        vocabulary, maps = Vocabulary.union([part.vocabulary for part in parts])
        maps = [word_map.to(device) for word_map in maps]
        trie, rows = trie_ops.merge([part.trie for part in parts], maps, len(vocabulary))
        counts = torch.zeros(len(trie), dtype=torch.int64, device=device)
        for part, own_rows in zip(parts, rows, strict=True):
            counts.index_add_(0, own_rows, part.counts.long())
        samples = [
            replace(part.sample, ids=word_map[part.sample.ids], bos_id=vocabulary.bos_id)
            for part, word_map in zip(parts, maps, strict=True)
        ]
        return self._with(trie, counts, Excerpts.concatenate(samples), vocabulary)

    def to(self, device: torch.device) -> Self:
        if self.trie.device == device:
            return self
        moved = self.trie.to(device), self.counts.to(device), self.sample.to(device)
        return self._with(*moved, self.vocabulary)

    def truncated(self, order: int) -> Self:
        """The counts up to a lower order."""
        if order == self.order:
            return self
        trie = self.trie.truncated(order)
        return self._with(trie, self.counts[: len(trie)], self.sample, self.vocabulary)

    def event_rows(self, sentences: Packed) -> list[tuple[Tensor, Tensor]]:
        """For each order: the rows of every event's context and n-gram, negative where unseen."""
        return self._excerpts(sentences).event_rows(self.order, self._find)

    def _find(self, _: int, contexts: Tensor, words: Tensor) -> Tensor:
        return trie_ops.find(self.trie, contexts, words)

    def without(self, sentences: Packed | Excerpts) -> Self:
        """The counts that would be left had these counted sentences been held out."""
        counts = self.counts.clone()
        for rows in self._excerpts(sentences).counted_rows(self.order, self._find):
            counts.index_add_(0, rows, torch.ones_like(rows, dtype=counts.dtype), alpha=-1)
        keep = counts > 0
        keep[: self.trie.size] = True
        no_sample = self.sample.stretch(0, 0)
        return self._with(self.trie.select(keep), counts[keep], no_sample, self.vocabulary)

    def _excerpts(self, text: Packed | Excerpts) -> Excerpts:
        if isinstance(text, Excerpts):
            return text
        bos, eos = self.vocabulary.bos_id, self.vocabulary.eos_id
        return Excerpts.whole(text.stream(bos, eos), bos)

    def _level(self, order: int | None) -> slice:
        order = self.order if order is None else order
        check_integer("order", order, 1, self.order)
        return self.trie.level(order)

    @classmethod
    def _with(
        cls, trie: trie_ops.Trie, counts: Tensor, sample: Excerpts, vocabulary: Vocabulary
    ) -> Self:
        new = cls.__new__(cls)
        new.trie, new.counts, new.sample, new.vocabulary = trie, counts, sample, vocabulary
        return new
