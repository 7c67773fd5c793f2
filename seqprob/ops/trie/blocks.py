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
    def peaks(self) -> Tensor:
        """`[blocks]`: the greatest log-probability in each."""
        return torch.cat([part.amax(1) for part in self._log_probs()])

    def _log_probs(self) -> Iterator[Tensor]:
        trie, column, _ = self.tables
        for begin, end in even_ranges(len(trie), _ROWS_AT_ONCE):
            levels = [
                column.at(n, slice(max(begin, trie.starts[n - 1]), min(end, trie.starts[n])))
                for n in self.tables.orders()
            ]
            yield F.pad(torch.cat(levels), (0, -end % WIDTH), value=-math.inf).view(-1, WIDTH)
