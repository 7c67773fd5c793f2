"""Bringing stored values to the rank that needs them, and its answers back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from seqprob.runtime import ranks
from seqprob.runtime.scratch import DiskVector
from seqprob.runtime.threads import parallel_stream

Result = TypeVar("Result")


class Delivery(NamedTuple):
    """From every rank, the values `begin:end` of those for each rank's destination `number`."""

    number: int
    begin: int = 0
    end: int = 2**62


class Routes:
    """Where the values of a rank's vectors are to go. Every rank has D destinations.

    Args:
        cuts: `[sources, ranks * D + 1]`. A source is a stretch of the vectors, and its values
            `cuts[source, i]:cuts[source, i + 1]` are for destination `i % D` of rank `i // D`.
    """

    def __init__(self, cuts: np.ndarray) -> None:
        self.cuts, self._ranks = cuts, ranks.world_size()
        self.destinations = (cuts.shape[1] - 1) // self._ranks

    def batches(self, number: int, size: int) -> list[Delivery]:
        """All that is for one destination, in deliveries of at most `size` values."""
        columns = range(number, self.cuts.shape[1] - 1, self.destinations)
        longest = max(int((self.cuts[:, i + 1] - self.cuts[:, i]).sum()) for i in columns)
        step = max(size // self._ranks, 1)
        return [
            Delivery(number, at, at + step) for at in range(0, max(ranks.gather(longest)), step)
        ]

    def deliver(
        self,
        deliveries: Iterable[Delivery],
        vectors: Sequence[DiskVector],
        handle: Callable[..., tuple[Result, np.ndarray | None]],
        answers: DiskVector | None = None,
    ) -> Iterator[Result]:
        """Call `handle(destination, *values)` for each delivery, and yield its results in order.

        It also returns an answer to each value, which the sender stores in `answers` at the place
        that the value has in `vectors`.
        """

        def serve(delivery: Delivery) -> Result:
            spans = [self._spans(delivery, receiver) for receiver in range(self._ranks)]
            inboxes = [_exchange(list(map(vector.read_spans, spans))) for vector in vectors]
            lengths = np.cumsum(list(map(len, inboxes[0])))
            result, answer = handle(delivery.number, *map(joined, inboxes))
            if answers is not None and answer is not None:
                for own, values in zip(
                    spans, _exchange(np.split(answer, lengths[:-1])), strict=True
                ):
                    answers.write_spans(own, values)
            return result

        # Ranks must exchange in step, which threads would not.
        return parallel_stream(serve, deliveries) if self._ranks == 1 else map(serve, deliveries)

    def _spans(self, delivery: Delivery, receiver: int) -> list[tuple[int, int]]:
        column = receiver * self.destinations + delivery.number
        starts, sizes = self.cuts[:, column], self.cuts[:, column + 1] - self.cuts[:, column]
        before = sizes.cumsum() - sizes
        begins, ends = (starts + (at - before).clip(0, sizes) for at in delivery[1:])
        return list(zip(begins[begins < ends].tolist(), ends[begins < ends].tolist(), strict=True))


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """`np.concatenate` that does not copy a single array."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _exchange(parts: list[np.ndarray]) -> list[np.ndarray]:
    return [part.numpy() for part in ranks.exchange(list(map(torch.from_numpy, parts)))]
