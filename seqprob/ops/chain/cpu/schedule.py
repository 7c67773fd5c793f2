"""Cutting a batch into pieces whose charts stay in cache, and sharing them among threads."""

import sys
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from seqprob.runtime.threads import parallel_map, thread_count

from .exact import exact_forward
from .layout import KEEP_ALL, KEEP_NOTHING, KEEP_SCORES, TILE, Batch, Chart, aligned, padded
from .panels import pack
from .scaled import scaled_forward
from .scaled_steps import CARRIED
from .simd import LANES

Result = TypeVar("Result")
Share = list[tuple[np.ndarray, int]]  # pieces: their sequences, and their total length
Pieces = Iterator[tuple[np.ndarray, Chart]]

_FIRST = np.zeros(1, np.int64)
_FEW_STEPS = 128  # too few to repay aligning a chart
_CACHED_CELLS = 1 << 17  # of a piece's chart, if one group fits in that
_MOST_CELLS = 1 << 24  # of a piece's chart, if one sequence fits in that
_WORK_PER_THREAD = 1 << 20  # vector operations that repay waking a thread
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
        self._slots = np.empty(0 if keep == KEEP_NOTHING else positions, np.int64)

    def run(
        self, consume: Callable[[Pieces], Result], most_threads: int = sys.maxsize
    ) -> list[Result]:
        """Call `consume` on each thread, with the sequences and chart of each of its pieces."""
        return parallel_map(lambda share: consume(self._charts(share)), self._shares(most_threads))

    def _shares(self, most_threads: int) -> list[Share]:
        """Each thread's pieces. The split is fixed, so that sums repeat exactly."""
        lengths, sizes = self.batch.lengths, self.panels.sizes
        if len(lengths) == 1:
            return [[(_FIRST, int(lengths[0]))] if lengths[0] else []]
        order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        tokens = int(lengths.sum())
        work = tokens * int(sizes[0].sum() + _WORK_PER_VECTOR * sizes.shape[1]) if tokens else 0
        threads = max(1, min(thread_count(), most_threads, len(order), work // _WORK_PER_THREAD))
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
        empty = np.empty if len(share) == 1 and share[0][1] < _FEW_STEPS else aligned
        factors = empty((2 * factor_rows, self.stride), dtype)
        scores = empty((rows, self.stride), np.float64)
        chart = Chart(self._slots, scores, factors[:factor_rows], factors[factor_rows:])
        # Sampling needs every step's log scores, and a matrix for each step has no products.
        scaled = batch.transitions.shape[1] == 1 and (self.best or keep != KEEP_SCORES)
        carry = np.empty((self.group, CARRIED))
        for members, _ in share:
            task = batch, self.panels, members, self.group, self.best, keep, chart
            scaled = scaled and scaled_forward(*task, self.totals, self.prefixes, carry)
            if not scaled:
                exact_forward(*task, self.totals, self.prefixes)
            yield members, chart
