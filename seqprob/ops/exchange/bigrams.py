"""The bigram counts that the exchange algorithm works on."""

from typing import NamedTuple, Self

import numpy as np


class Bigrams(NamedTuple):
    """Who stands beside each of W words. Side 0 lists a word's successors, side 1 its predecessors.

    Attributes:
        offsets: `[2, W + 1]`: where each word's part of a side starts.
        neighbours: `[2, E]`: the other word of each distinct pair of different words.
        counts: `[2, E]`: how often that pair occurs.
        repeats: `[W]`: how often each word follows itself.
        totals: `[W]`: how often each word occurs.
    """

    offsets: np.ndarray
    neighbours: np.ndarray
    counts: np.ndarray
    repeats: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, stream: np.ndarray, size: int) -> Self:
        """From `stream[N]`, read as a ring so that every token has two neighbours."""
        keys = stream.astype(np.int64) * size + np.roll(stream, -1)
        keys, counts = np.unique(keys, return_counts=True)
        first, second = np.divmod(keys, size)
        totals = np.bincount(first, counts, size).astype(np.int64)
        same, repeats = first == second, np.zeros(size, np.int64)
        repeats[first[same]] = counts[same]
        first, second, counts = first[~same], second[~same], counts[~same]
        order, words = second.argsort(), np.arange(size + 1)
        return cls(
            np.stack([first.searchsorted(words), second[order].searchsorted(words)]),
            np.stack([second, first[order]]).astype(np.int32),
            np.stack([counts, counts[order]]).astype(np.int32),
            repeats,
            totals,
        )

    def between_classes(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """`[C, C]`: the (first, second) counts of the classes that `labels[W]` gives the words."""
        first = labels.astype(np.int64).repeat(np.diff(self.offsets[0]))
        keys = first * classes + labels[self.neighbours[0]]
        table = np.bincount(keys, self.counts[0], classes**2).astype(np.int32).reshape(classes, -1)
        table[np.diag_indices(classes)] += np.bincount(labels, self.repeats, classes).astype("i4")
        return table
