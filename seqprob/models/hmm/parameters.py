"""An HMM's two tables, and the chain operations on sentences under them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from seqprob.data import Packed
from seqprob.ops.chain.problem import SymbolChains
from seqprob.ops.chain.symbols import prefix_totals

_MIXING_STEPS = 100


class Parameters(NamedTuple):
    """Log-probabilities, or counts of the same events.

    Attributes:
        transitions: `[S + 1, S + 1]`, as (from, to). Index S is the sentence boundary: its row
            is the start and its column the end. Without an end event that column is log 1.
        emissions: `[V, S]`: log P(word | state).
    """

    transitions: Tensor
    emissions: Tensor

    def chains(self, sentences: Packed, start: Tensor | None = None) -> SymbolChains:
        """The arguments of the chain operations. `start[S + 1]` replaces the boundary's row."""
        start, arcs = self.transitions[-1] if start is None else start, self.transitions[:-1]
        symbols, offsets = sentences.ids.long(), sentences.offsets
        return SymbolChains(self.emissions, arcs[:, :-1], start[:-1], arcs[:, -1], symbols, offsets)

    def event_log_probs(self, sentences: Packed, start: Tensor) -> Tensor:
        """`[N + B]`: each event's probability is a ratio of the forward totals of two prefixes."""
        prefixes, totals = prefix_totals(self.chains(sentences, start))
        bounds = sentences.event_offsets
        is_end = torch.zeros(sentences.event_count, dtype=torch.bool, device=bounds.device)
        is_end[bounds[1:] - 1] = True
        running = prefixes.new_empty(len(is_end)).masked_scatter_(~is_end, prefixes)
        running[bounds[1:] - 1] = totals.where(sentences.lengths > 0, start[-1])
        steps = running - running.masked_fill(is_end, 0).roll(1)
        return steps.masked_fill_(running == -math.inf, -math.inf).to(self.emissions.dtype)

    def without_context(self, ends: bool) -> Tensor:
        """`[S + 1]`: the next state at an unknown place in running text."""
        arcs = self.transitions.double().exp()
        if not ends:
            arcs[:, -1] = 0
        shares = total = arcs[-1]
        for _ in range(_MIXING_STEPS):  # an average, as the chain may be periodic
            shares = shares @ arcs
            total = total + shares
        row = (total / total.sum()).log().to(self.transitions.dtype)
        return row if ends else torch.cat([row[:-1], row.new_zeros(1)])
