"""Counts that are all in memory, as a smoother wants them."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor

from seqprob.models.ngram.counts import NGramCounts
from seqprob.models.ngram.excerpts import Excerpts
from seqprob.models.ngram.smoothers import Level, Smoother
from seqprob.models.ngram.smoothing import Extensions, Result, SmoothingProblem, or_own_counts
from seqprob.ops.segments import owners, ranges


class TrieProblem(SmoothingProblem):
    """Its rows are the trie's.

    Attributes:
        smoothed: For each order, the counts to smooth.
    """

    def __init__(self, counts: NGramCounts, smoother: Smoother) -> None:
        self.counts, self.smoother, self.trie = counts, smoother, counts.trie
        self.order, self.bos = counts.order, counts.vocabulary.bos_id
        self.smoothed = [counts.counts[self.trie.level(self.order)]]
        for order in range(self.order - 1, 0, -1):
            self.smoothed.insert(0, self._lower_counts(order, self.smoothed[0]))
        self.smoothed[0] = self.unigram_counts = self.smoothed[0].clone()
        self.unigram_counts[self.bos] = 0
        self.openings = [slice(self.bos, self.bos + 1)]
        for _ in range(2, self.order):
            self.openings.append(self.trie.successors(self.openings[-1])[0])

    def levels(self) -> list[Level]:
        return [Level(order, counts) for order, counts in enumerate(self.smoothed, 1)]

    def _lower_counts(self, order: int, longer_counts: Tensor) -> Tensor:
        rows = self.trie.level(order)
        own = self.counts.counts[rows]
        if (passed := self.smoother.passed_down(longer_counts)) is None:
            return own
        suffixes = self.counts.suffixes[self.trie.level(order + 1)] - rows.start
        if passed.dtype == torch.bool and passed.all():
            return or_own_counts(torch.bincount(suffixes, minlength=len(own)).int(), own)
        return or_own_counts(torch.bincount(suffixes, passed.double(), len(own)).double(), own)

    def find(self, order: int, contexts: Tensor, words: Tensor) -> Tensor:
        return self.counts._find(order, contexts, words)

    def without(self, text: Excerpts) -> Self:
        return type(self)(self.counts.without(text), self.smoother)

    def map_extensions(
        self, function: Callable[[Extensions], Result], order: int, contexts: Tensor
    ) -> list[Result]:
        first = self.trie.first[contexts].long()
        fanouts = self.trie.first[contexts + 1] - first
        rows = ranges(first, fanouts)
        counts = self.smoothed[order - 1][rows - self.trie.starts[order - 1]]
        return [function(Extensions(rows, owners(fanouts), counts, self.counts.suffixes[rows]))]
