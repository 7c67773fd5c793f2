"""Cutting a batch into pieces whose charts stay in cache, and sharing them among threads."""

import sys
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from seqprob.ops.chain.cpu.exact import exact_forward
from seqprob.ops.chain.cpu.layout import (
    KEEP_ALL,
    KEEP_NOTHING,
    KEEP_SCORES,
    TILE,
    Batch,
    Chart,
    aligned,
    padded,
)
from seqprob.ops.chain.cpu.panels import pack
from seqprob.ops.chain.cpu.scaled import scaled_forward
from seqprob.ops.chain.cpu.scaled_steps import CARRIED
from seqprob.ops.chain.cpu.simd import LANES
from seqprob.runtime.threads import interruptible_map, parallel_map, thread_count

Result = TypeVar("Result")
Share = list[tuple[np.ndarray, int]]  # pieces: their sequences, and their total length
Pieces = Iterator[tuple[np.ndarray, Chart]]

_FIRST = np.zeros(1, np.int64)
_CACHED_CELLS = 1 << 17  # of a piece's chart, if one group fits in that
_MOST_CELLS = 1 << 24  # of a piece's chart, if one sequence fits in that
_WORK_PER_THREAD = 1 << 20  # vector operations that repay waking a thread
_LONG_WORK = 1 << 28  # vector operations that would keep Ctrl-C waiting
_WORK_PER_VECTOR = 50  # of a step, outside the matrix product


class Sweep:
    """One forward pass over a batch, in the max semiring if `best`."""

    def __init__(self, batch: Batch, best: bool, keep: int, prefixes: bool = False) -> None:
        self.batch, self.best, self.keep = batch, best, keep
        self.panels = pack(batch.transitions, best)
        width = padded(batch.emissions.shape[1])
        # Rows a power of two apart would share cache sets.
        self.stride = width + (LANES if width % 64 == 0 else 0)
        together = batch.transitions.shape[:2] == (1, 1) and width > LANES
        self.group = (2 * TILE if width <= 128 else 4 * TILE) if together else 1
        positions = len(batch.symbols) or len(batch.emissions)
        self.totals = np.zeros(len(batch.lengths))
        self.prefixes = np.zeros(positions if prefixes else 0)
        sizes, self._tokens = self.panels.sizes, int(batch.lengths.sum())
        self._work = self._tokens * (sum(sizes[0].tolist()) + _WORK_PER_VECTOR * sizes.shape[1])
        # Finding an array's address takes longer than aligning saves on a small batch.
        self.empty = aligned if self._work > _WORK_PER_THREAD // 4 else np.empty
        self._abandoned = False
        self._slots = np.empty(0 if keep == KEEP_NOTHING else positions, np.int64)

    def run(
        self, consume: Callable[[Pieces], Result], most_threads: int = sys.maxsize
    ) -> list[Result]:
        """Call `consume` on each thread, with the sequences and chart of each of its pieces."""
        shares = self._shares(min(most_threads, self._work // _WORK_PER_THREAD))
        spread = interruptible_map if self._work > _LONG_WORK else parallel_map
        try:
            return spread(lambda share: consume(self._charts(share)), shares)
        finally:
            self._abandoned = True

    def _shares(self, most_threads: int) -> list[Share]:
        """Each thread's pieces. The split is fixed, so that sums repeat exactly."""
        lengths, tokens = self.batch.lengths, self._tokens
        if len(lengths) == 1:
            return [[(_FIRST, int(lengths[0]))] if lengths[0] else []]
        order = (-lengths).argsort(kind="stable")[: np.count_nonzero(lengths)]
        if most_threads < 2 and 0 < tokens * self.stride <= _CACHED_CELLS:
            return [[(order, tokens)]]
        threads = max(1, min(thread_count(), most_threads, len(order)))
        shares: list[Share] = [[] for _ in range(threads)]
        loads, fair = [0] * threads, -(-tokens // threads)
        while len(order):
            longest, thread = int(lengths[order[0]]), loads.index(min(loads))
            cells = longest * self.stride
            count = max(_CACHED_CELLS // cells // self.group, 1) * self.group
            count = max(1, min(count, _MOST_CELLS // cells, -((loads[thread] - fair) // longest)))
            size = int(lengths[order[:count]].sum())
            shares[thread].append((order[:count], size))
            loads[thread] += size
            order = order[count:]
        return shares

    def _charts(self, share: Share) -> Pieces:
        batch, keep, dtype = self.batch, self.keep, self.batch.emissions.dtype
        rows = 2 * self.group
        if keep != KEEP_NOTHING:
            rows = max([size for _, size in share], default=0)
        factor_rows = (rows if keep == KEEP_ALL else self.group) + TILE
        factors = self.empty((2 * factor_rows, self.stride), dtype)
        scores = self.empty((rows, self.stride), np.float64)
        chart = Chart(self._slots, scores, factors[:factor_rows], factors[factor_rows:])
        # Sampling needs every step's log scores, and a matrix for each step has no products.
        scaled = batch.transitions.shape[1] == 1 and (self.best or keep != KEEP_SCORES)
        carry = np.empty((self.group, CARRIED))
        for members, _ in share:
            if self._abandoned:
                return
            task = batch, self.panels, members, self.group, self.best, keep, chart
            scaled = scaled and scaled_forward(*task, self.totals, self.prefixes, carry)
            if not scaled:
                exact_forward(*task, self.totals, self.prefixes)
            yield members, chart
