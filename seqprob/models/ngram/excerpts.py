"""The text that a smoother is tuned on. It is cut by tokens, so lines may have any length."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

HELD_OUT_TOKENS = 100_000
"""Enough text to tune a few parameters."""

_SPARED = 0.1
# Neighbouring sentences share words, so stretches are long, and few.
_LONG_STRETCH, _MOST_STRETCHES = 4000, 10

Find = Callable[[int, Tensor, Tensor], Tensor]
"""`(n, contexts, words)` to the rows of n-grams of the length n, negative where unseen."""


@dataclass(frozen=True)
class Excerpts:
    """Stretches of a `Packed.stream`, with the tokens beside them that share their n-grams.

    Attributes:
        ids: `[N]`, the markers among them.
        held: `[N]`: whether each token is in a stretch, and not only beside one.
        bos_id: The one id that is no event.
    """

    ids: Tensor
    held: Tensor
    bos_id: int

    @classmethod
    def whole(cls, stream: Tensor, bos_id: int) -> Self:
        return cls(stream, torch.ones_like(stream, dtype=torch.bool), bos_id)

    @classmethod
    def concatenate(cls, parts: Sequence["Excerpts"]) -> Self:
        ids, held = torch.cat([p.ids for p in parts]), torch.cat([p.held for p in parts])
        return cls(ids, held, parts[0].bos_id)

    def __len__(self) -> int:
        return len(self.ids)

    def stretch(self, start: int, stop: int) -> Self:
        return replace(self, ids=self.ids[start:stop], held=self.held[start:stop])

    def to(self, device: torch.device) -> Self:
        return replace(self, ids=self.ids.to(device), held=self.held.to(device))

    @property
    def is_event(self) -> Tensor:
        """`[N]`: whether each token is held and predicted."""
        return self.held & (self.ids != self.bos_id)

    def event_rows(self, order: int, find: Find) -> list[tuple[Tensor, Tensor]]:
        """For each order: the rows of every event's context and n-gram, negative where unseen."""
        is_event = self.is_event
        return [(contexts[is_event], rows[is_event]) for contexts, rows in self._rows(order, find)]

    def counted_rows(self, order: int, find: Find) -> list[Tensor]:
        """For each order: the row of every occurrence of an n-gram that has a held token.

        Counts without these are those of the text between the stretches.
        """
        levels, touched = [], self.held
        for _, rows in self._rows(order, find):
            levels.append(rows[touched & (rows >= 0)])
            touched = self.held | touched.roll(1)
        return levels

    def _rows(self, order: int, find: Find) -> Iterator[tuple[Tensor, Tensor]]:
        rows, follows = self.ids, self.ids != self.bos_id
        yield torch.zeros_like(rows), rows
        for n in range(2, order + 1):
            contexts = rows.roll(1).where(follows, -1)
            rows = find(n, contexts, self.ids)
            yield contexts, rows


Reader = Callable[[int, int], Excerpts]
"""`(start, stop)` to those tokens of a text."""


def spared(read: Reader, length: int, order: int) -> Excerpts:
    """What a training text of `length` tokens gives to tuning, where there is no other text."""
    return _spread(read, length, min(int(_SPARED * length), HELD_OUT_TOKENS), order)


def enough(read: Reader, length: int, order: int) -> Excerpts:
    """All of a short held-out text, and a part of a long one."""
    if length <= 2 * HELD_OUT_TOKENS:
        return read(0, length)
    return _spread(read, length, HELD_OUT_TOKENS, order)


def _spread(read: Reader, length: int, tokens: int, order: int) -> Excerpts:
    """About `tokens`, in evenly spaced stretches of which the last ends the text."""
    count, parts = min(max(tokens // _LONG_STRETCH, 2), _MOST_STRETCHES), []
    for number in range(1, count + 1):
        stop = length * number // count
        start = stop - tokens // count
        first = max(start - order + 1, 0)
        part = read(first, min(stop + order - 1, length))
        places = torch.arange(first, first + len(part), device=part.ids.device)
        parts.append(replace(part, held=part.held & (places >= start) & (places < stop)))
    return Excerpts.concatenate(parts)
