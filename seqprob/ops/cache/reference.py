"""The votes as they are defined, in plain torch, for any device.

A history lists the ids before an event, the latest first, each plus 1. Zeros fill it out.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

_CELLS_AT_ONCE = 1 << 24


class Window(NamedTuple):
    """Each of the last W words votes for itself as the next.

    Attributes:
        decay: `[W]`, float32: the vote of a word with 0, 1, ... words after it.
        boost: At least 1. It multiplies a vote once for each word by which the voter's context
            matches the present one.
        context: The most words of context that count.
    """

    decay: Tensor
    boost: float
    context: int

    @property
    def span(self) -> int:
        """How many earlier words decide the votes."""
        return len(self.decay) + self.context


def history_votes(window: Window, histories: Tensor) -> Tensor:
    """`[B, min(H, W)]`: the vote of each word of `histories[B, H]`."""
    width = min(histories.shape[1], len(window.decay))
    padded = F.pad(histories, (0, window.context))
    matches = histories[:, :width] > 0
    votes = window.decay[:width] * matches
    for back in range(1, window.context + 1):
        matches = matches & (padded[:, back : back + width] == padded[:, back - 1, None])
        votes = (votes * window.boost).where(matches, votes)
    return votes


def event_votes(window: Window, ids: Tensor, earlier: Tensor) -> Tensor:
    """See `seqprob.ops.cache.event_votes`."""
    width = max(1, min(window.span, int(earlier.max())))
    preceding = F.pad(ids[:-1] + 1, (width, 0)).unfold(0, width, 1)
    distances, size = torch.arange(width, device=ids.device), max(1, _CELLS_AT_ONCE // width)
    parts = []
    for rows, words, counts in zip(
        *(t.split(size) for t in (preceding, ids, earlier)), strict=True
    ):
        histories = rows.flip(1) * (distances < counts[:, None])
        votes = history_votes(window, histories)
        own = votes * (histories[:, : votes.shape[1]] == words[:, None] + 1)
        parts.append(torch.stack([own.sum(1), votes.sum(1)]))
    return torch.cat(parts, 1)
