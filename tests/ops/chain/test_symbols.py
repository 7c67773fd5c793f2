"""A discrete HMM's corpus operations, against the same sequences taken one at a time."""

import pytest
import torch

from seqprob import ops
from seqprob.ops.chain.problem import SymbolChains
from seqprob.ops.chain.symbols import prefix_totals, symbol_counts
from tests.ops.chain.cases import close, random_chains, with_gradients


@pytest.mark.parametrize("states", [3, 10])
def test_counts_and_prefixes(backend, states):
    emissions, *model, _ = random_chains(1, 6, states)
    lengths = [2, 0, 9, 1, 3]
    symbols = torch.randint(6, (sum(lengths),), generator=torch.Generator().manual_seed(0))
    offsets = torch.tensor([0, *lengths]).cumsum(0)
    parts = emissions[0], *model, symbols, offsets
    with backend.chosen():
        chains = SymbolChains(*(part.to(backend.device) for part in parts))
        counts, (prefixes, totals) = symbol_counts(chains), prefix_totals(chains)

    leaves = table, transitions, initial, final = with_gradients(parts[:4])
    rows = [table[None, sequence] for sequence in symbols.split(lengths)]
    expected = torch.cat([ops.log_partition(row, transitions, initial, final) for row in rows])
    close(totals, expected.detach())
    close(counts.totals, expected.detach())
    for found, gradient in zip(
        counts[1:], torch.autograd.grad(expected.sum(), leaves), strict=True
    ):
        close(found, gradient)
    beginnings = [row[:, : end + 1] for row in rows for end in range(row.shape[1])]
    close(prefixes, [ops.log_partition(row, transitions, initial).item() for row in beginnings])
