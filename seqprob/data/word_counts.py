"""Counting the words of a corpus that comes in blocks."""

from collections import defaultdict
from collections.abc import Iterable, Set
from itertools import chain, count

import numpy as np
import torch
from torch import Tensor

from seqprob.data.corpus import Corpus


class WordTally:
    """Numbers words as they first appear, and counts them."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = defaultdict(count().__next__)
        self._counts = np.zeros(0, np.int64)  # with room to grow

    def __len__(self) -> int:
        return len(self._numbers)

    def add(self, words: list[str], counts: np.ndarray) -> np.ndarray:
        """The int32 numbers of distinct words that occur `counts[len(words)]` more times."""
        numbers = np.fromiter(map(self._numbers.__getitem__, words), np.int32, len(words))
        if len(self._counts) < len(self):
            self._counts = np.pad(self._counts, (0, len(self)))
        self._counts[numbers] += counts
        return numbers

    def totals(self) -> tuple[list[str], np.ndarray]:
        """The words by number, and their counts."""
        return list(self._numbers), self._counts[: len(self)]


def all_hold_ids(seen: Set[bool]) -> bool:
    """The one value of `Corpus.holds_ids` that was seen among the blocks of a corpus."""
    if len(seen) > 1:
        raise ValueError("sentences of words and sentences of ids cannot be mixed")
    return True in seen


def count_words(blocks: Iterable[Corpus]) -> tuple[list[str], Tensor, bool]:
    """The distinct words in order of first appearance, their counts, and whether they are ids."""
    rest = iter(blocks)
    first, second = next(rest), next(rest, None)
    if second is None:
        return first.words, first.word_counts(), first.holds_ids
    tally, seen = WordTally(), set()
    for block in chain([first, second], rest):
        seen.add(block.holds_ids)
        tally.add(block.words, block.word_counts().numpy())
    words, counts = tally.totals()
    return words, torch.from_numpy(counts), all_hold_ids(seen)
