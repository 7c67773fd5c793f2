"""Forward and forward-backward for a discrete HMM over a whole corpus.

The CPU kernels read the emission table in place. Other devices get padded batches.
The callers are models, which have checked their tables and symbols.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from seqprob.ops.chain import dispatch
from seqprob.ops.chain.library import end_counts
from seqprob.ops.chain.problem import Chains, SymbolChains, SymbolCounts

_CELLS_AT_ONCE = 1 << 27


def padded_batches(chains: SymbolChains) -> Iterator[tuple[Tensor, Tensor, Chains]]:
    """Batches of non-empty sequences of like length: indices, positions `[B, T]` and chains."""
    table, transitions, initial, final, symbols, offsets = chains
    lengths, order = offsets.diff().sort(descending=True, stable=True)
    sizes, begin = lengths[lengths > 0].cpu(), 0
    while begin < len(sizes):
        longest = int(sizes[begin])
        alike = int((4 * sizes[begin:] >= longest).sum())
        rows = slice(begin, begin + max(1, min(alike, _CELLS_AT_ONCE // longest // table.shape[1])))
        steps = torch.arange(longest, device=table.device)
        positions = (offsets[order[rows], None] + steps).clamp(max=len(symbols) - 1)
        model = transitions[None, None], initial[None], final[None]
        yield order[rows], positions, Chains(table[symbols[positions]], *model, lengths[rows])
        begin = rows.stop


def prefix_totals(chains: SymbolChains) -> tuple[Tensor, Tensor]:
    """The float64 log totals of the paths up to each position `[N]`, and of whole paths `[B]`."""
    backend = dispatch.backend_for(chains.table.device.type)
    if hasattr(backend, "symbol_prefixes"):
        return backend.symbol_prefixes(chains)
    prefixes = chains.table.new_zeros(len(chains.symbols), dtype=torch.float64)
    totals = prefixes.new_zeros(len(chains.offsets) - 1)
    for members, positions, batch in padded_batches(chains):
        scores, totals[members] = dispatch.run("chart", batch, False)
        inside = batch.inside()
        prefixes[positions[inside]] = scores[inside].logsumexp(1)
    return prefixes, totals


def symbol_counts(chains: SymbolChains) -> SymbolCounts:
    """The E step of Baum-Welch (Rabiner 1989, eqs. 37 to 39). Empty sequences add nothing."""
    backend = dispatch.backend_for(chains.table.device.type)
    if hasattr(backend, "symbol_counts"):
        return backend.symbol_counts(chains)
    shapes = (len(chains.offsets) - 1,), *(part.shape for part in chains[:4])
    counts = SymbolCounts(*(chains.table.new_zeros(shape, dtype=torch.float64) for shape in shapes))
    for members, positions, batch in padded_batches(chains):
        ones = batch.emissions.new_ones(len(members))
        counts.totals[members], states, arcs = dispatch.run("expected_counts", batch, ones, True)
        inside, states = batch.inside(), states.double()
        counts.emissions.index_add_(0, chains.symbols[positions[inside]], states[inside])
        for total, part in zip(counts[2:], (arcs[0], *end_counts(batch, states)), strict=True):
            total += part[0]
    return counts
