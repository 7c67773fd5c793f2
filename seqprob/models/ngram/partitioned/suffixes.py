"""The links from n-grams to their suffixes, along which counts go down and probabilities come up.

Suffixes lie anywhere in the order below, so that is cut into pages that fit in memory, and each
part of this order sorts its links by page.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from seqprob.models.ngram.partitioned.plan import Sizes
from seqprob.models.ngram.partitioned.routes import Routes
from seqprob.ops.trie import cpu_parts
from seqprob.runtime import ranks
from seqprob.runtime.scratch import DiskVector, Scratch


class SortedLinks(NamedTuple):
    """One part's links, sorted by page."""

    places: np.ndarray
    """Of each suffix, within its page."""
    origins: np.ndarray | None
    """Of each link, within the part. None if there is one page."""
    cuts: np.ndarray
    """`[pages + 1]`"""


class SuffixLinks:
    """One rank's links, which it appends part by part.

    Args:
        lower_starts: `[ranks + 1]`: the row at which each rank's share of the order below starts.
    """

    def __init__(self, lower_starts: np.ndarray, sizes: Sizes, scratch: Scratch) -> None:
        self._scratch, self._batch, shares = scratch, sizes.part, np.diff(lower_starts)
        count = max(-(-int(shares.max()) // sizes.page), 1)
        starts = lower_starts[:-1, None] + shares[:, None] * np.arange(count) // count
        self._page_starts = np.append(starts, lower_starts[-1])
        own = self._page_starts[ranks.rank() * count :][: count + 1]
        self._own_pages = list(pairwise((own - own[0]).tolist()))
        self._places = scratch.vector(np.int32)
        self._origins = scratch.vector(np.int32) if starts.size > 1 else None
        self._answers = scratch.vector(np.float64)
        self._cuts: list[np.ndarray] = []

    def sort(self, suffixes: np.ndarray) -> SortedLinks:
        if self._origins is None:
            return SortedLinks(suffixes, None, np.array([0, len(suffixes)]))
        return SortedLinks(*cpu_parts.sort_by_page(suffixes, self._page_starts))

    def append(self, links: SortedLinks) -> None:
        self._cuts.append(links.cuts + len(self._places))
        self._places.append(links.places)
        if self._origins is not None and links.origins is not None:
            self._origins.append(links.origins)

    def _span(self, part: int) -> tuple[int, int]:
        return int(self._cuts[part][0]), int(self._cuts[part][-1])

    def _unsorted(self, part: int, values: np.ndarray) -> np.ndarray:
        if self._origins is None:
            return values
        ordered = np.empty_like(values)
        ordered[self._origins.read(*self._span(part))] = values
        return ordered

    def rows(self, part: int) -> np.ndarray:
        """The suffixes of a part's n-grams."""
        starts = self._page_starts[:-1].repeat(np.diff(self._cuts[part]))
        return self._unsorted(part, self._places.read(*self._span(part)) + starts)

    def pass_down(
        self, amounts: Callable[[int, int], np.ndarray], dtype: np.dtype
    ) -> Iterator[np.ndarray]:
        """For each of this rank's pages, the sum that each row gets from the n-grams above it.

        Args:
            amounts: What the n-grams between two places of the shard pass down.
            dtype: Of the sums.
        """
        sent = self._scratch.vector(amounts(0, 0).dtype)
        for span in map(self._span, range(len(self._cuts))):
            values = amounts(*span)
            sent.append(values if self._origins is None else values.take(self._origins.read(*span)))
        routes = Routes(np.stack(self._cuts))
        for page, (begin, end) in enumerate(self._own_pages):
            sums, batches = np.zeros(end - begin, dtype), routes.batches(page, self._batch)
            for inbox in routes.deliver(batches, (self._places, sent), lambda _, *v: (v, None)):
                cpu_parts.add_at(sums, *inbox)
            yield sums
            del sums
        sent.close()

    def look_up(self, lower: DiskVector) -> Callable[[int], np.ndarray]:
        """A function that gives, for a part's n-grams, the values that their suffixes have.

        Args:
            lower: A float64 for each of this rank's rows of the order below. It is closed.
        """
        if self._origins is None:
            values = lower.read(0, len(lower))
            lower.close()
            return lambda part: values.take(self._places.read(*self._span(part)))
        routes = Routes(np.stack(self._cuts))
        for page, span in enumerate(self._own_pages):
            self._answer(routes, page, lower.read(*span))
        lower.close()
        return lambda part: self._unsorted(part, self._answers.read(*self._span(part)))

    def _answer(self, routes: Routes, page: int, values: np.ndarray) -> None:
        def handle(_: int, places: np.ndarray) -> tuple[None, np.ndarray]:
            return None, values.take(places)

        batches = routes.batches(page, self._batch)
        for _ in routes.deliver(batches, [self._places], handle, self._answers):
            pass

    def close(self) -> None:
        for vector in (self._places, self._origins, self._answers):
            if vector is not None:
                vector.close()
