"""Paths read backward from a chart `scores[B, T, S]`, in plain torch."""

import math

import torch
from torch import Tensor

from seqprob.ops.chain.problem import Chains
from seqprob.ops.logspace import softmax


def _arrivals(chains: Chains, scores: Tensor, step: int, following: Tensor) -> Tensor:
    """`[B, N, S]`: the score of each state at `step`, for N choices of the state `following` it."""
    onward, (count, steps, states) = chains.final[:, None], scores.shape
    if step + 1 < steps:
        into = chains.arcs_after(step).mT.expand(count, -1, -1)
        arcs = into.gather(1, following[:, :, None].expand(-1, -1, states))
        onward = arcs.where(chains.lengths[:, None, None] > step + 1, onward)
    return (scores[:, step, None] + onward).expand(-1, following.shape[1], -1)


def k_best_paths(chains: Chains, scores: Tensor, totals: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The chart gives each suffix its best completion, so a backward beam of k suffixes is exact.

    This is the tree-trellis search of Soong and Huang (1991), a step at a time.
    """
    (count, steps, states), inside = scores.shape, chains.inside()
    regrets = scores.new_full((count, k), math.inf)  # how far behind the best path each one is
    regrets[:, 0] = 0
    links = [chains.lengths.new_zeros(count, k)]  # parent * S + state
    staying = torch.arange(k, device=scores.device) * states
    for step in reversed(range(steps)):
        arrivals = _arrivals(chains, scores, step, links[-1] % states)
        losses = (arrivals.amax(2, keepdim=True) - arrivals).nan_to_num(math.inf, math.inf)
        least, link = (regrets[:, :, None] + losses).flatten(1).sort(stable=True)
        regrets = least[:, :k].where(inside[:, step, None], regrets)
        links.append(link[:, :k].where(inside[:, step, None], staying))
    columns, ranks = [], (staying // states).expand(count, k)
    for link in reversed(links[1:]):
        chosen = link.gather(1, ranks)
        columns.append(chosen % states)
        ranks = chosen // states
    path_scores = (totals[:, None] - regrets).nan_to_num(-math.inf, neginf=-math.inf)
    path_scores[:, 0] = totals
    exists = inside[:, None] & path_scores.isfinite()[:, :, None]
    return torch.stack(columns, 2).where(exists, -1), path_scores


def sample_paths(chains: Chains, scores: Tensor, totals: Tensor, uniforms: Tensor) -> Tensor:
    paths = chains.lengths.new_zeros(uniforms.shape)
    state = paths[:, :, 0]
    for step in reversed(range(scores.shape[1])):
        below = softmax(_arrivals(chains, scores, step, state), 2).cumsum(2)
        passed = below <= uniforms[:, :, step, None] * below[:, :, -1:]
        paths[:, :, step] = state = passed.sum(2).clamp(max=scores.shape[2] - 1)
    return paths.where((chains.inside() & totals.isfinite()[:, None])[:, None], -1)
