"""Batches in which each row goes on from the same row of the batch before."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from seqprob.data import Packed
from seqprob.ops.segments import offsets_of, places_within, ranges, repeat
from seqprob.training.batches import DivisibleBatches


class Lanes(NamedTuple):
    """B rows, each of an input and then its events, and `fresh[B]`: those that have no past."""

    rows: Packed
    fresh: Tensor


class LaneBatches(DivisibleBatches):
    """Truncated back-propagation through time, over passages that each pass shuffles.

    Args:
        passages: Rows of an opening id and then events. Each starts a window of its own, so that
            no state passes from one document to another.
        events: The most in a batch.
        window: The most events in a row.
    """

    def __init__(self, passages: Packed, events: int, window: int) -> None:
        self._passages, self._window = passages, window
        self._offsets = passages.offsets.cpu()
        self._windows = (self._offsets.diff() + window - 2) // window
        self._lanes = min(max(events // window, 1), int(self._windows.sum()))

    def __len__(self) -> int:
        return -(-int(self._windows.sum()) // self._lanes)

    def part(self, rank: int, ranks: int) -> Iterator[Lanes | None]:
        order, device = torch.randperm(len(self._passages)), self._passages.ids.device
        counts = self._windows[order]
        number = places_within(counts)
        starts = repeat(self._offsets[order], counts) + number * self._window
        sizes = (repeat(self._offsets[order + 1], counts) - starts).clamp(max=self._window + 1)
        bounds = torch.arange(self._lanes + 1) * len(starts) // self._lanes
        firsts, ends = bounds[:-1][rank::ranks], bounds[1:][rank::ranks]
        for step in range(len(self)):
            live, own = firsts + step < ends, (firsts + step).minimum(ends - 1)
            if not live.any():
                yield None
                continue
            lengths = sizes[own].where(live, 1)
            ids = self._passages.ids[ranges(starts[own], lengths).to(device)]
            fresh = (number[own] == 0) | (step == 0)
            yield Lanes(Packed(ids, offsets_of(lengths).to(device)), fresh.to(device))
