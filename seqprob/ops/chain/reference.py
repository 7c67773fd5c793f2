"""The chain operations in plain torch: the specification of the kernels, and their fallback.

Every back end takes at least one sequence and one step, and returns totals in float64. An empty
sequence has the total 0. NaN or +inf among a sequence's scores makes its total NaN.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from seqprob.ops.chain import tracing
from seqprob.ops.chain.problem import Chains
from seqprob.ops.logspace import softmax
from seqprob.ops.semirings import LOG, MAX, Semiring


def without_padding(chains: Chains) -> Chains:
    """The same chains with zeros past each length, where a NaN would reach the gradients."""
    emissions, transitions, initial, final, lengths = chains
    inside = chains.inside()
    if transitions.shape[1] > 1:
        transitions = transitions.where(inside[:, 1:, None, None], 0)
    elif transitions.shape[0] > 1:
        transitions = transitions.where((lengths > 1)[:, None, None, None], 0)
    emissions = emissions.where(inside[:, :, None], 0)
    return Chains(emissions, transitions, initial, final, lengths.clamp(0, inside.shape[1]))


def recursion(chains: Chains, semiring: Semiring) -> Tensor:
    """`[..., B, T, S]`: the sum of the paths into each state (Rabiner 1989, eq. 20).

    Past its length, a sequence repeats its last row.
    """
    lift, times, inside = semiring.lift, semiring.times, chains.inside()
    emissions = lift(chains.emissions).unbind(-2)
    rows = [times(lift(chains.initial), emissions[0])]
    for step, emission in enumerate(emissions[1:]):
        arcs = times(rows[-1][..., None], lift(chains.arcs_after(step)))
        row = times(semiring.sum(arcs, -2), emission)
        rows.append(row.where(inside[:, step + 1, None], rows[-1]))
    return torch.stack(rows, -2)


def semiring_sum(chains: Chains, semiring: Semiring) -> Tensor:
    """`[..., B]`: the sum of all paths."""
    one = semiring.lift(chains.emissions.new_zeros(len(chains.lengths)))
    if not chains.emissions.shape[1]:
        return one
    last = recursion(without_padding(chains), semiring)[..., -1, :]
    total = semiring.sum(semiring.times(last, semiring.lift(chains.final)), -1)
    return total.where(chains.lengths > 0, one)


def widened(chains: Chains) -> Chains:
    return without_padding(chains.with_scores(Tensor.double))


def chart(chains: Chains, best: bool) -> tuple[Tensor, Tensor]:
    """The forward scores `[B, T, S]`, in the max semiring if `best`, and the totals `[B]`."""
    semiring = MAX if best else LOG
    scores = recursion(widened(chains), semiring)
    totals = semiring.sum(scores[:, -1] + chains.final, -1)
    return scores, totals.where(totals < math.inf, math.nan).where(chains.lengths > 0, 0)


def log_partition(chains: Chains) -> Tensor:
    return chart(chains, best=False)[1]


def viterbi(chains: Chains) -> tuple[Tensor, Tensor]:
    """Paths `[B, T]` and their scores `[B]`."""
    paths, scores = kbest(chains, 1)
    return paths[:, 0], scores[:, 0]


def kbest(chains: Chains, k: int) -> tuple[Tensor, Tensor]:
    """Paths `[B, k, T]` and their scores `[B, k]`."""
    return tracing.k_best_paths(chains, *chart(chains, best=True), k)


def sample(chains: Chains, uniforms: Tensor) -> Tensor:
    """Paths `[B, N, T]`, found by inverting each step's distribution at `uniforms[B, N, T]`."""
    return tracing.sample_paths(chains, *chart(chains, best=False), uniforms)


def source_shares(chains: Chains, scores: Tensor, step: int) -> Tensor:
    """`[B, S, S]`: P(state i at `step` | state j at the next), from the forward scores."""
    return softmax(scores[:, step, :, None] + chains.arcs_after(step), 1)


def spread_backward(
    chains: Chains, scores: Tensor, last: Tensor, extra: Callable[[int], Tensor] | None = None
) -> tuple[Tensor, Tensor]:
    """Hand the mass `last[B, S]` back through the chart: what passes each state and each arc.

    `extra(step)`, `[B, S, S]`, is added to the mass at each arc's end.
    """
    states, arcs = torch.zeros_like(scores), torch.zeros_like(chains.transitions)
    mass, steps = torch.zeros_like(last), scores.shape[1]
    for step in reversed(range(steps)):
        if step + 1 < steps:
            arriving = mass[:, None, :] if extra is None else mass[:, None, :] + extra(step)
            flow = source_shares(chains, scores, step) * arriving
            arcs[:, min(step, arcs.shape[1] - 1)] += flow.sum_to_size(arcs[:, 0].shape)
            mass = flow.sum(2)
        states[:, step] = mass = last.where(chains.lengths[:, None] == step + 1, mass)
    return states, arcs


def expected_counts(chains: Chains, weights: Tensor, arcs: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The totals, and the gradients of `totals @ weights` for the emissions and the transitions.

    These are the posteriors of states and arcs. Without `arcs`, the last has no rows.
    """
    scores, totals = chart(chains, best=False)
    last = softmax(scores[:, -1] + chains.final, 1) * weights[:, None]
    states, arc_counts = spread_backward(widened(chains), scores, last)
    return totals, states, arc_counts if arcs else arc_counts[:0]


def _path_entries(chains: Chains, paths: Tensor) -> tuple[list[tuple[Any, Tensor]], Tensor]:
    """For each tensor of scores, the index of what `paths[B, N, T]` use and a mask of which count.

    Also `[B, N]`: whether a path leaves the states.
    """
    (count, steps, states), inside = chains.emissions.shape, chains.inside()[:, None]
    strays = (((paths < 0) | (paths >= states)) & inside).any(2)
    paths, inside = paths.clamp(0, states - 1), inside & ~strays[:, :, None]
    times = torch.arange(steps, device=paths.device)
    sequences = torch.arange(count, device=paths.device)[:, None, None]
    own = [sequences % len(part) for part in chains[:4]]
    matrices = times[:-1] % max(chains.transitions.shape[1], 1)
    return [
        ((own[0], times, paths), inside),
        ((own[1], matrices, paths[..., :-1], paths[..., 1:]), inside[..., 1:]),
        ((own[2], paths), inside & (times == 0)),
        ((own[3], paths), inside & (times == inside.sum(2, keepdim=True) - 1)),
    ], strays


def path_score(chains: Chains, paths: Tensor) -> Tensor:
    """`[B, N]`: the scores of `paths[B, N, T]`, and -inf for one that leaves the states."""
    entries, strays = _path_entries(chains, paths)
    terms = [part[at].where(used, 0) for part, (at, used) in zip(chains[:4], entries, strict=True)]
    return torch.cat(terms, 2).sum(2, dtype=torch.float64).masked_fill(strays, -math.inf)


def path_counts(chains: Chains, paths: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
    """The gradients of `(path_score * weights).sum()` for the four tensors of scores."""
    return tuple(
        torch.zeros_like(part).index_put_(at, weights[:, :, None].where(used, 0), accumulate=True)
        for part, (at, used) in zip(chains[:4], _path_entries(chains, paths)[0], strict=True)
    )
