"""One rank's batches, in the form that Lightning takes."""

from collections.abc import Callable, Iterator
from itertools import chain, islice, repeat
from typing import Any

import torch

from seqprob.runtime import ranks
from seqprob.training.batches import Batches, DivisibleBatches
from seqprob.training.seeding import reseed

IDLE = object()
"""Stands for a batch where a rank has none, so that all take as many steps and none is repeated."""

_CPU = torch.device("cpu")


class Loader:
    """This rank's rows of each divisible batch, or else its share of whole batches.

    Args:
        batches: The same on every rank.
        seed: With the epoch, it decides what the batches draw.
        position: Gives the epoch that a pass is for, and how many of its steps are already taken.
    """

    def __init__(
        self, batches: Batches, seed: int, position: Callable[[], tuple[int, int]] = lambda: (0, 0)
    ) -> None:
        if not len(batches):
            raise ValueError("there are no batches")
        self._batches, self._seed, self._position = batches, seed, position
        self._rank, self._ranks = ranks.rank(), ranks.world_size()

    def __len__(self) -> int:
        if isinstance(self._batches, DivisibleBatches):
            return len(self._batches)
        return -(-len(self._batches) // self._ranks)

    def __iter__(self) -> Iterator[Any]:
        epoch, taken = self._position()
        reseed(_CPU, self._seed, epoch)
        if isinstance(self._batches, DivisibleBatches):
            own = self._batches.part(self._rank, self._ranks)
        else:
            own = chain(islice(self._batches, self._rank, None, self._ranks), repeat(None))
        for index in range(len(self)):
            reseed(_CPU, self._seed, epoch, index)
            batch = next(own)
            if index >= taken:
                yield IDLE if batch is None else batch
