"""Summaries of every 32 rows, which let a query skip through a context with many successors."""

import math
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from seqprob.ops.segments import offsets_of
from seqprob.ops.trie.tables import BackoffTables
from seqprob.runtime.threads import even_ranges

WIDTH = 32
_ROWS_AT_ONCE = WIDTH << 14


class Blocks:
    """Back-off tables with their summaries, which are made on first use and never saved."""

    def __init__(self, tables: BackoffTables) -> None:
        self.tables = tables

    @cached_property
    def masses(self) -> Tensor:
        """`[blocks + 1]`, float64: the sum of the probabilities listed before each block."""
        return offsets_of(torch.cat([part.exp().sum(1).double() for part in self._log_probs()]))

    @cached_property
    def peaks(self) -> tuple[Tensor, Tensor]:
        """The greatest log-probability in each block, and in each run of `WIDTH` blocks."""
        peaks = torch.cat([part.amax(1) for part in self._log_probs()])
        return peaks, _in_blocks(peaks).amax(1)

    def _log_probs(self) -> Iterator[Tensor]:
        trie, column, _ = self.tables
        for begin, end in even_ranges(len(trie), _ROWS_AT_ONCE):
            levels = [
                column.at(n, slice(max(begin, trie.starts[n - 1]), min(end, trie.starts[n])))
                for n in self.tables.orders()
            ]
            yield _in_blocks(torch.cat(levels))


def _in_blocks(values: Tensor) -> Tensor:
    return F.pad(values, (0, -len(values) % WIDTH), value=-math.inf).view(-1, WIDTH)
