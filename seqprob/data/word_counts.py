"""Counting the words of a corpus that comes in blocks."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, count

import numpy as np
import torch
from torch import Tensor

from seqprob.data.corpus import Corpus


def count_words(blocks: Iterable[Corpus]) -> tuple[list[str], Tensor, bool]:
    """The distinct words in order of first appearance, their counts, and whether they are ids."""
    rest = iter(blocks)
    first, second = next(rest), next(rest, None)
    if second is None:
        return first.words, first.word_counts(), first.holds_ids
    places: dict[str, int] = defaultdict(count().__next__)
    totals = np.zeros(0, np.int64)
    for block in chain([first, second], rest):
        if block.holds_ids != first.holds_ids:
            raise ValueError("sentences of words and sentences of ids cannot be mixed")
        own = np.fromiter(map(places.__getitem__, block.words), np.int64, len(block.words))
        if len(places) > len(totals):
            totals = np.append(totals, np.zeros(len(places), np.int64))
        totals[own] += block.word_counts().numpy()
    return list(places), torch.from_numpy(totals[: len(places)]), first.holds_ids
