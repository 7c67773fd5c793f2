"""Entropy as log Z less the expected score, in float64 because the two nearly cancel."""

import math

import torch
from torch import Tensor

from seqprob.ops.chain import library
from seqprob.ops.chain.problem import Chains
from seqprob.ops.chain.reference import widened

_ARCS_AT_ONCE = 1 << 24  # each sequence needs its own S * S counts


def _of_piece(chains: Chains) -> Tensor:
    count = len(chains.lengths)
    chains = widened(chains).with_scores(lambda part: part.expand(count, *part.shape[1:]))
    totals, states, arcs = library.expected_counts(*chains, chains.emissions.new_ones(count), True)
    all_counts, result = (states, arcs, *library.end_counts(chains, states)), totals
    for counts, scores in zip(all_counts, chains[:4], strict=True):
        result = result - (counts * scores.masked_fill(scores == -math.inf, 0)).flatten(1).sum(1)
    return result.masked_fill(totals == -math.inf, 0).clamp(min=0)


def path_entropy(chains: Chains) -> Tensor:
    like, (count, _, states) = chains.emissions, chains.emissions.shape
    if like.is_mps:  # which has no float64
        chains = Chains(*[part.cpu() for part in chains])
    if count * states**2 <= _ARCS_AT_ONCE:
        return _of_piece(chains).to(like)
    size = max(1, _ARCS_AT_ONCE // states**2)
    pieces = [chains.rows(slice(begin, begin + size)) for begin in range(0, count, size)]
    return torch.cat([_of_piece(piece) for piece in pieces]).to(like)
