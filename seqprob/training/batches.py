"""What the loop reads, and sentences in batches that need little padding."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Protocol

import torch

from seqprob.data import Packed


class Batches(Protocol):
    """A list, a `DataLoader`, or anything else that has a length and can be iterated anew."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Any]: ...


class DivisibleBatches(ABC):
    """Batches whose rows the ranks divide, so that they take the steps that one process would."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def part(self, rank: int, ranks: int) -> Iterator[Any]:
        """One rank's rows of each batch, or None where it has none."""

    def __iter__(self) -> Iterator[Any]:
        return self.part(0, 1)


class LengthBatches(DivisibleBatches):
    """Batches of sentences of like length, with their tags if they have any.

    Args:
        sentences: On any device.
        events: The most that a batch pads to. A longer sentence is a batch of its own.
        shuffle: Whether each pass draws new batches in a new order, from the global generator.
    """

    def __init__(self, sentences: Packed, events: int, shuffle: bool = False) -> None:
        self._sentences, self._events, self._shuffle = sentences, events, shuffle
        self._count = len(sentences.length_batches(events))

    def __len__(self) -> int:
        return self._count

    def part(self, rank: int, ranks: int) -> Iterator[Packed | None]:
        order = torch.randperm if self._shuffle else torch.arange
        ties = order(len(self._sentences)).to(self._sentences.ids.device)
        batches = self._sentences.length_batches(self._events, ties)
        for index in order(len(batches)).tolist():
            own = batches[index][rank::ranks]
            yield self._sentences.select(own) if len(own) else None
