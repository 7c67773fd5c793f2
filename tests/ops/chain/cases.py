"""Seeded random chains, and what listing every path says of them."""

import itertools
import math

import torch

KINDS = ["shared", "per_sequence", "per_step"]


def random_chains(
    count, steps, states, kind="shared", *, zeros=0.0, scale=2.0, dtype=torch.float32, seed=0
):
    """The five arguments. Lengths are ragged, and NaN fills whatever lies past them."""
    generator = torch.Generator().manual_seed(seed)

    def scores(*shape):
        values = torch.randn(shape, generator=generator, dtype=dtype) * scale
        return values.masked_fill(torch.rand(shape, generator=generator) < zeros, -math.inf)

    batch = {"shared": (), "per_sequence": (count,), "per_step": (count, steps - 1)}[kind]
    emissions, transitions = scores(count, steps, states), scores(*batch, states, states)
    lengths = torch.randint(1, steps + 1, (count,), generator=generator)
    lengths[0] = steps
    padding = torch.arange(steps) >= lengths[:, None]
    emissions[padding] = math.nan
    if kind == "per_step":
        transitions[padding[:, 1:]] = math.nan
    return emissions, transitions, scores(*batch[:1], states), scores(*batch[:1], states), lengths


def banded(states, below, above, seed=0):
    """Transitions that reach `below` states back and `above` states on."""
    scores = torch.randn(states, states, generator=torch.Generator().manual_seed(seed))
    jumps = torch.arange(states) - torch.arange(states)[:, None]
    return scores.where((jumps >= -below) & (jumps <= above), -math.inf)


def all_paths(arguments, sequence):
    """A sequence's paths `[S^length, length]` and their float64 scores, with gradients."""
    emissions, transitions, initial, final = (part.double() for part in arguments[:4])
    count, steps, states = emissions.shape
    length = int(arguments[4][sequence])
    paths = torch.tensor(list(itertools.product(range(states), repeat=length)))
    if transitions.ndim < 4:
        transitions = transitions.expand(count, -1, -1)[:, None].expand(-1, steps - 1, -1, -1)
    scores = initial.expand(count, -1)[sequence, paths[:, 0]]
    scores = scores + final.expand(count, -1)[sequence, paths[:, -1]]
    for step in range(length):
        scores = scores + emissions[sequence, step, paths[:, step]]
        if step:
            scores = scores + transitions[sequence, step - 1, paths[:, step - 1], paths[:, step]]
    return paths, scores


def with_gradients(arguments):
    return [part.clone().requires_grad_(part.is_floating_point()) for part in arguments]


def close(actual, expected, tolerance=2e-5):
    actual, expected = (torch.as_tensor(x, dtype=torch.float64).cpu() for x in (actual, expected))
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)
