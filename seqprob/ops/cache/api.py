"""Which back end counts the votes of a whole text."""

from torch import Tensor

from seqprob.ops.cache import reference
from seqprob.ops.cache.reference import Window


def event_votes(window: Window, ids: Tensor, earlier: Tensor) -> Tensor:
    """`[2, N]`, float32: for each event, the votes for its own word, and all the votes.

    Args:
        window: How words vote.
        ids: `[N]`, int32: texts end to end.
        earlier: `[N]`, int64: each event's place in its own text, from 0.
    """
    if not len(ids):
        return window.decay.new_zeros(2, 0)
    if not ids.is_cpu:
        return reference.event_votes(window, ids, earlier)
    from seqprob.ops.cache import cpu

    return cpu.event_votes(window, ids, earlier)
