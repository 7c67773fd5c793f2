"""Counts that lie in shards, as a smoother wants them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from seqprob.data import Vocabulary
from seqprob.models.ngram.excerpts import Excerpts
from seqprob.models.ngram.partitioned.merging import word_starts
from seqprob.models.ngram.partitioned.routes import joined
from seqprob.models.ngram.partitioned.shard import Shard
from seqprob.models.ngram.smoothers import Level, Smoother
from seqprob.models.ngram.smoothing import Extensions, Result, SmoothingProblem, or_own_counts
from seqprob.runtime import ranks
from seqprob.runtime.scratch import DiskVector, Scratch
from seqprob.runtime.threads import even_ranges, parallel_stream

_PIECE = 1 << 18
_COMMON_COUNTS = 1 << 10


class ShardedProblem(SmoothingProblem):
    """Each order's rows count from 0. All ranks call every method together.

    Args:
        vocabulary: Of the ids.
        unigrams: `[V]`: the counts of the whole text.
        shards: This rank's, from order 2 up.
        counts: For each shard: its own, or lesser ones in which 0 stands for an unseen n-gram.

    Attributes:
        smoothed: For each shard, the counts to smooth.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        unigrams: np.ndarray,
        shards: Sequence[Shard],
        counts: Sequence[DiskVector],
        smoother: Smoother,
        scratch: Scratch,
    ) -> None:
        self._vocabulary, self._unigrams, self._scratch = vocabulary, unigrams, scratch
        self.shards, self.smoother = shards, smoother
        self.order, self.bos = len(shards) + 1, vocabulary.bos_id

        own_words = scratch.vector(unigrams.dtype)
        own_words.append(unigrams[slice(*word_starts(len(unigrams))[ranks.rank() :][:2])])
        smoothed = [own_words, *counts]
        if smoother.passed_down(torch.ones(1, dtype=torch.int32)) is not None:
            for n in reversed(range(len(shards))):
                smoothed[n] = self._lower_counts(shards[n], smoothed[n + 1], smoothed[n])
        words, *self.smoothed = smoothed
        self.unigram_counts = torch.from_numpy(
            np.concatenate(ranks.gather(words.read(0, len(words))))
        )
        self.unigram_counts[self.bos] = 0

        self.openings = [slice(self.bos, self.bos + 1)]
        for shard in shards[:-1]:
            ends = np.array([self.openings[-1].start, self.openings[-1].stop]) << shard.bits
            self.openings.append(
                slice(*ranks.add_up(torch.from_numpy(shard.search(ends)[0])).tolist())
            )

    def levels(self) -> list[Level]:
        longer = (_level(order, counts) for order, counts in enumerate(self.smoothed, 2))
        return [
            Level(1, self.unigram_counts, torch.ones(len(self.unigram_counts), dtype=torch.int64)),
            *longer,
        ]

    def _lower_counts(self, shard: Shard, longer: DiskVector, own: DiskVector) -> DiskVector:
        def amounts(start: int, stop: int) -> np.ndarray:
            counts = longer.read(start, stop)
            passed = self.smoother.passed_down(torch.from_numpy(counts))
            assert passed is not None
            return passed.numpy() * (counts > 0)

        lower = self._scratch.vector(own.dtype if amounts(0, 0).dtype == bool else np.float64)
        for page in shard.links.pass_down(amounts, lower.dtype):
            for begin, end in even_ranges(len(page), _PIECE):
                counts = own.read(len(lower), len(lower) + end - begin)
                lower.append(
                    or_own_counts(*map(torch.from_numpy, (page[begin:end], counts))).numpy()
                )
            del page
        return lower

    def find(self, order: int, contexts: Tensor, words: Tensor) -> Tensor:
        shard = self.shards[order - 2]
        keys, copies = (contexts.long() << shard.bits | words).unique(return_inverse=True)
        places, held = shard.search(keys.numpy())
        return ranks.add_up(torch.from_numpy((places + shard.start + 1) * held))[copies] - 1

    def without(self, text: Excerpts) -> Self:
        words, *longer = text.counted_rows(self.order, self.find)
        unigrams = self._unigrams.copy()
        np.subtract.at(unigrams, words.numpy(), 1)
        counts = [
            self._less(shard.counts, np.sort(rows.numpy()) - shard.start)
            for shard, rows in zip(self.shards, longer, strict=True)
        ]
        return type(self)(
            self._vocabulary, unigrams, self.shards, counts, self.smoother, self._scratch
        )

    def _less(self, counts: DiskVector, places: np.ndarray) -> DiskVector:
        """With 1 less for each of the ascending places. Those outside the vector are ignored."""
        left = self._scratch.vector(counts.dtype)
        for begin, end in even_ranges(len(counts), _PIECE):
            piece = counts.read(begin, end)
            np.subtract.at(piece, places[slice(*np.searchsorted(places, [begin, end]))] - begin, 1)
            left.append(piece)
        return left

    def map_extensions(
        self, function: Callable[[Extensions], Result], order: int, contexts: Tensor
    ) -> list[Result]:
        shard, asked, results = self.shards[order - 2], contexts.numpy(), []
        for chunk in shard.chunks():
            begin, end = np.searchsorted(asked, [chunk.contexts.start, chunk.contexts.stop])
            if begin == end:
                continue
            place_of = np.full(chunk.contexts.stop - chunk.contexts.start, -1)
            place_of[asked[begin:end] - chunk.contexts.start] = np.arange(begin, end)
            owners = place_of[(shard.keys.read(*chunk.places) >> shard.bits) - chunk.contexts.start]
            counts = self.smoothed[order - 2].read(*chunk.places)
            kept = np.flatnonzero((owners >= 0) & (counts > 0))
            suffixes = joined(list(map(shard.links.rows, chunk.parts)))
            columns = (
                kept + shard.start + chunk.places[0],
                owners[kept],
                counts[kept],
                suffixes[kept],
            )
            results.append(function(Extensions(*map(torch.from_numpy, columns))))
        return [result for own in ranks.gather(results) for result in own]


def _level(order: int, counts: DiskVector) -> Level:
    def tally(span: tuple[int, int]) -> dict[int, int]:
        whole = counts.read(*span)
        whole = whole if whole.dtype.kind == "i" else np.rint(whole).astype(np.int64)
        common = np.bincount(whole.clip(max=_COMMON_COUNTS))[:_COMMON_COUNTS]
        seen = np.flatnonzero(common)
        rare = Counter(whole[whole >= _COMMON_COUNTS].tolist())
        return dict(zip(seen.tolist(), common[seen].tolist(), strict=True)) | rare

    own = _added(parallel_stream(tally, even_ranges(len(counts), _PIECE)))
    whole = _added(ranks.gather(own))
    return Level(
        order, *(torch.tensor(list(x), dtype=torch.int64) for x in (whole, whole.values()))
    )


def _added(tallies: Iterable[dict[int, int]]) -> Counter[int]:
    total: Counter[int] = Counter()
    for tally in tallies:
        total.update(tally)
    return total
