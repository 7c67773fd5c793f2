"""The forward algorithm one token at a time, for hypotheses that grow, in plain torch."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from seqprob.ops.lattice.structures import Transitions
from seqprob.ops.logspace import log_softmax
from seqprob.runtime.threads import even_ranges

_ARCS_AT_ONCE = 1 << 22


class Frontier(NamedTuple):
    """What B hypotheses know of their last two tokens, with room for K candidates each."""

    before: Tensor
    """`[B, K]`: the states of the token before the last."""
    last: Tensor
    """`[B, K]`: those of the last."""
    log_probs: Tensor
    """`[B, K, K]`: log P(those two states | the tokens so far)."""


def start(openings: Tensor, width: int) -> Frontier:
    """Hypotheses in the states `openings[B]`, with room for `width` candidates."""
    states = openings[:, None].repeat(1, width)
    log_probs = states.new_full((len(states), width, width), -math.inf, dtype=torch.float32)
    log_probs[:, 0, 0] = 0
    return Frontier(states, states, log_probs)


def _extend(frontier: Frontier, transitions: Transitions, states: Tensor) -> Tensor:
    """`[B, K, M]`: P(last state, next state), for the next `states[B, M]`.

    Only the possible pairs are visited: most tokens fill little of the room.
    """
    before, last, log_probs = frontier
    out = log_probs.new_zeros(last.numel(), states.shape[1])
    pairs = (log_probs > -math.inf).nonzero()
    for begin, end in even_ranges(len(pairs), max(1, _ARCS_AT_ONCE // states.shape[1])):
        own, i, j = pairs[begin:end].T
        arcs = transitions.score(before[own, i, None], last[own, j, None], states[own]).float()
        out.index_add_(0, own * last.shape[1] + j, (log_probs[own, i, j, None] + arcs).exp())
    return out.view(*last.shape, states.shape[1])


def advance(
    frontier: Frontier, transitions: Transitions, states: Tensor, scores: Tensor
) -> Frontier:
    """The hypotheses after a token whose candidates are `states[B, K]`, with `scores[B, K]`."""
    joint = _extend(frontier, transitions, states).log() + scores[:, None]
    return Frontier(frontier.last, states, log_softmax(joint.flatten(1), 1).view_as(joint))


def next_states(frontier: Frontier, transitions: Transitions) -> Tensor:
    """`[B, S]`: P(next state | the tokens so far), if the transitions are log-probabilities."""
    states = torch.arange(len(transitions.starts), device=frontier.last.device)
    return _extend(frontier, transitions, states.expand(len(frontier.last), -1)).sum(1)
