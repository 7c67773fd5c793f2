"""The search as it is defined: try a word in every class, and work out the whole likelihood."""

import numpy as np
import torch

from seqprob.ops.exchange.bigrams import Bigrams

MIN_GAIN = 1e-5
"""In nats. A smaller gain is a tie, which the word's own class wins, or else the lowest."""


class ReferenceSearch:
    """For checking the kernels on small inputs."""

    def __init__(self, bigrams: Bigrams, labels: np.ndarray, classes: int, fixed: int) -> None:
        self._bigrams, self._labels, self._classes, self._fixed = bigrams, labels, classes, fixed

    def improve(self, begin: int, end: int) -> int:
        everywhere = list(range(self._fixed, self._classes))
        proposals = [self._best(word, everywhere) for word in range(begin, end)]
        moves = 0
        for word, proposal in enumerate(proposals, begin):
            best = self._best(word, [proposal])
            moves += best != self._labels[word]
            self._labels[word] = best
        return moves

    def _best(self, word: int, options: list[int]) -> int:
        best = int(self._labels[word])
        top = self._likelihood(word, best)
        for option in options:
            if (value := self._likelihood(word, option)) > top + MIN_GAIN:
                best, top = option, value
        return best

    def _likelihood(self, word: int, label: int) -> float:
        """Less a constant, sum N(c, d) log N(c, d) - 2 sum N(c) log N(c) (Martin et al. 1998)."""
        labels = self._labels.copy()
        labels[word] = label
        pairs = torch.from_numpy(self._bigrams.between_classes(labels, self._classes)).double()
        sizes = pairs.sum(1)
        return float(pairs.xlogy(pairs).sum() - 2 * sizes.xlogy(sizes).sum())
