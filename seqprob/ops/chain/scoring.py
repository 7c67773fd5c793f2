"""The score of a given path, and entropy, composed of differentiable operations."""

import math
from typing import Any

import torch
from torch import Tensor

from . import library
from .arguments import integers, reads_values
from .problem import Chains
from .reference import widened


def _check_paths(chains: Chains, paths: Tensor, inside: Tensor) -> Tensor:
    """`[B, N]`: whether each path leaves the states, which only a path of -1 may."""
    states = chains.emissions.shape[2]
    outside = ((paths < 0) | (paths >= states)) & inside
    strays = outside.any(2)
    if reads_values(paths) and strays.any():
        wrong = outside & ((paths != -1) & inside).any(2, keepdim=True)
        if wrong.any():
            raise ValueError(
                f"paths must hold states from 0 to {states - 1} within each length, "
                f"but one is {int(paths[wrong][0])}"
            )
    return strays


def _pick(table: Tensor, indices: Tensor) -> Tensor:
    """`[B, N, K]` entries of `table[1 or B, ...]`, by their flat indices within a sequence."""
    rows = indices.flatten(1) if len(table) != 1 else indices.reshape(1, -1)
    return table.flatten(1).gather(1, rows).view(indices.shape)


def path_score(chains: Chains, given: Any) -> Tensor:
    emissions, transitions, initial, final, lengths = chains
    (count, steps, states), device = emissions.shape, emissions.device
    given = integers("paths", given, device).to(device, torch.int64)
    if given.ndim not in (2, 3) or given.shape[0] != count or given.shape[-1] != steps:
        raise ValueError(
            f"paths must have the shape [B, T] = [{count}, {steps}] or [B, N, T], "
            f"not {list(given.shape)}"
        )
    if not steps:
        return emissions.new_zeros(given.shape[:-1])
    paths, inside = given if given.ndim == 3 else given[:, None], chains.inside()[:, None]
    strays = _check_paths(chains, paths, inside)
    paths, starts = paths.clamp(0, states - 1), torch.arange(steps, device=device) * states
    last = paths.gather(
        2, (lengths - 1).clamp(0, steps - 1).view(-1, 1, 1).expand_as(paths[..., :1])
    )
    sources = paths[..., :-1] if transitions.shape[1] == 1 else paths[..., :-1] + starts[:-1]
    arcs = _pick(transitions, sources * states + paths[..., 1:])
    terms = [_pick(emissions, paths + starts), _pick(initial, paths[..., :1]), arcs]
    terms.append(_pick(final, last))
    used = torch.cat([inside, inside, inside[..., :1]], 2)
    wide = None if emissions.is_mps else torch.float64
    scores = torch.cat(terms, 2).where(used, 0).sum(2, dtype=wide).to(emissions.dtype)
    return scores.masked_fill(strays, -math.inf).view(given.shape[:-1])


def entropy(chains: Chains) -> Tensor:
    """log Z less the expected score, in float64 as the two nearly cancel."""
    if chains.emissions.is_mps:
        chains = Chains(*[part.cpu() for part in chains])
    emissions, *shared, lengths = widened(chains)
    transitions, initial, final = (part.expand(len(lengths), *part.shape[1:]) for part in shared)
    chains = Chains(emissions, transitions, initial, final, lengths)
    totals, states, arcs = library.expected_counts(*chains, emissions.new_ones(len(lengths)), True)
    result = totals
    for counts, scores in zip(
        (states, arcs, *library.end_counts(chains, states)), chains, strict=False
    ):
        result = result - (counts * scores.masked_fill(scores == -math.inf, 0)).flatten(1).sum(1)
    return result.masked_fill(totals == -math.inf, 0).clamp(min=0)
