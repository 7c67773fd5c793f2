"""The votes in Numba: one vectorised pass over the window for each event.

A voter's context matches one word further than that of the voter at the same distance an event
ago, if that one voted for the right word. So each distance keeps its boost from event to event.
"""

import numpy as np
import torch
from torch import Tensor

from seqprob.ops.cache.reference import Window
from seqprob.runtime.jit import FAST_MATH, kernel
from seqprob.runtime.threads import even_ranges, parallel_map

_CHUNK_EVENTS = 1 << 14


def event_votes(window: Window, ids: Tensor, earlier: Tensor) -> Tensor:
    """See `seqprob.ops.cache.event_votes`."""
    text = ids.flip(0).numpy(), earlier.contiguous().numpy()
    decay, out = window.decay.numpy(), np.empty((2, len(ids)), np.float32)
    limits = np.float32(window.boost), np.float32(window.boost**window.context)

    def count(span: tuple[int, int]) -> None:
        warm_up = max(0, span[0] - window.context)
        _count(*text, decay, np.ones_like(decay), *limits, warm_up, *span, out)

    parallel_map(count, even_ranges(len(ids), _CHUNK_EVENTS))
    return torch.from_numpy(out)


@kernel(fastmath=FAST_MATH)
def _count(
    backwards: np.ndarray,
    earlier: np.ndarray,
    decay: np.ndarray,
    boosts: np.ndarray,
    boost: float,
    most: float,
    warm_up: int,
    begin: int,
    end: int,
    out: np.ndarray,
) -> None:
    zero, one = np.float32(0), np.float32(1)
    for event in range(warm_up, end):
        place = len(backwards) - event
        word, history = backwards[place - 1], backwards[place:]
        if 0 < earlier[event] <= len(decay):  # the text's first word has no context
            boosts[earlier[event] - 1] = one
        own = total = zero
        for distance in range(min(earlier[event], len(decay))):
            vote, right = decay[distance] * boosts[distance], history[distance] == word
            total += vote
            own += vote if right else zero
            raised = min(boosts[distance] * boost, most)
            boosts[distance] = raised if right else one
        if event >= begin:
            out[0, event], out[1, event] = own, total
