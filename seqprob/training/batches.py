"""Sentences in batches that need little padding."""

from collections.abc import Iterator
from typing import Any, Protocol

import torch

from seqprob.data import Packed


class Batches(Protocol):
    """A list, a `DataLoader`, or anything else that has a length and can be iterated anew."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Any]: ...


class LengthBatches:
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

    def __iter__(self) -> Iterator[Packed]:
        order = torch.randperm if self._shuffle else torch.arange
        ties = order(len(self._sentences)).to(self._sentences.ids.device)
        batches = self._sentences.length_batches(self._events, ties)
        for index in order(len(batches)).tolist():
            yield self._sentences.select(batches[index])
