"""Checked arguments, in the one form that every back end takes."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class Chains(NamedTuple):
    """B sequences of up to T steps over S states. The scores are all float32 or all float64."""

    emissions: Tensor  # [B, T, S]
    transitions: Tensor  # [1 or B, 1 or T - 1, S, S], as (from, to)
    initial: Tensor  # [1 or B, S]
    final: Tensor  # [1 or B, S]
    lengths: Tensor  # [B] int64. Checked only in eager calls, so back ends clamp it to 0..T

    def rows(self, rows: slice) -> "Chains":
        """Some of the sequences."""
        return Chains(*(part[rows] if len(part) > 1 else part for part in self))

    def with_scores(self, change: Callable[[Tensor], Tensor]) -> "Chains":
        """The chains with each of the four tensors of scores changed."""
        emissions, transitions, initial, final = [change(part) for part in self[:4]]
        return Chains(emissions, transitions, initial, final, self.lengths)

    def inside(self) -> Tensor:
        """`[B, T]`: whether each step is within its sequence."""
        steps = torch.arange(self.emissions.shape[1], device=self.lengths.device)
        return steps < self.lengths[:, None]

    def at_last_step(self, values: Tensor) -> Tensor:
        """`[B, S]` from `values[B, T, S]`. An empty sequence gets its first row."""
        last = (self.lengths - 1).clamp(0, values.shape[1] - 1).view(-1, 1, 1)
        return values.gather(1, last.expand(-1, 1, values.shape[2]))[:, 0]

    def arcs_after(self, step: int) -> Tensor:
        """`[1 or B, S, S]`: the transitions from `step` to the next."""
        return self.transitions[:, step if self.transitions.shape[1] > 1 else 0]


class SymbolChains(NamedTuple):
    """B sequences of N symbols in all, laid end to end, under one discrete HMM."""

    table: Tensor  # [V, S]: each symbol's emission scores
    transitions: Tensor  # [S, S]
    initial: Tensor  # [S]
    final: Tensor  # [S]
    symbols: Tensor  # [N] int64, below V
    offsets: Tensor  # [B + 1] int64


class SymbolCounts(NamedTuple):
    """Baum-Welch's expected counts, in float64. They add up across batches."""

    totals: Tensor  # [B]: each sequence's log-partition
    emissions: Tensor  # [V, S]
    transitions: Tensor  # [S, S]
    initial: Tensor  # [S]
    final: Tensor  # [S]
