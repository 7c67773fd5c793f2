"""One rank's range of the n-grams of one order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from seqprob.models.ngram.partitioned.suffixes import SuffixLinks
from seqprob.runtime import ranks
from seqprob.runtime.scratch import DiskVector
from seqprob.runtime.threads import parallel_stream

Result = TypeVar("Result")


class Chunk(NamedTuple):
    """All the n-grams after some contexts."""

    contexts: slice
    """Rows of the order below."""
    parts: range
    places: tuple[int, int]
    """Where they start and stop in the shard's vectors."""


@dataclass
class Shard:
    """The n-grams in the order of the trie, in the parts that were merged one by one.

    Attributes:
        bits: Of a word in a key.
        keys: Ascending.
        counts: Of the text.
        links: To the order below.
        splitters: `[parts + 1]`: the least key that each part could hold.
        bounds: `[parts + 1]`: where each part starts in the vectors.
        rank_starts: `[ranks + 1]`: the row at which each rank's shard starts.
        part_size: What a part was meant to hold.
    """

    bits: int
    keys: DiskVector
    counts: DiskVector
    links: SuffixLinks
    splitters: np.ndarray
    bounds: np.ndarray
    rank_starts: np.ndarray
    part_size: int

    @property
    def start(self) -> int:
        return int(self.rank_starts[ranks.rank()])

    def chunks(self) -> list[Chunk]:
        """A chunk is one part, or all the parts that share a context with many successors."""
        contexts, words = np.divmod(self.splitters, 1 << self.bits)
        rows, bounds = contexts.tolist(), self.bounds.tolist()
        return [
            Chunk(slice(rows[i], rows[j]), range(i, j), (bounds[i], bounds[j]))
            for i, j in pairwise(np.flatnonzero(words == 0).tolist())
            if rows[i] < rows[j]
        ]

    def map_chunks(self, function: Callable[[Chunk], Result]) -> Iterator[Result]:
        """`map` on the threads, but with the outsize chunks one at a time."""

        def is_outsize(chunk: Chunk) -> bool:
            return chunk.places[1] - chunk.places[0] > 2 * self.part_size

        for outsize, chunks in groupby(self.chunks(), is_outsize):
            yield from (map if outsize else parallel_stream)(function, chunks)

    def search(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For ascending keys: how many of this shard's are smaller, and which it holds."""
        places, held = np.zeros(len(keys), np.int64), np.zeros(len(keys), bool)
        cuts = np.searchsorted(keys, self.splitters).tolist()
        places[cuts[-1] :] = len(self.keys)
        for part, (begin, end) in enumerate(pairwise(cuts)):
            if begin < end:
                own = np.append(self.keys.read(*self.bounds[part : part + 2]), 2**63 - 1)
                found = np.searchsorted(own, keys[begin:end])
                places[begin:end] = found + self.bounds[part]
                held[begin:end] = own[found] == keys[begin:end]
        return places, held

    def close(self) -> None:
        self.keys.close()
        self.counts.close()
        self.links.close()
