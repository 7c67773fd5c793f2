"""The public function: its checks, the first assignment and the order of the moves."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from seqprob.ops.exchange.bigrams import Bigrams
from seqprob.runtime.checks import check_integer
from seqprob.runtime.progress import progress
from seqprob.runtime.threads import weighted_ranges

_ROUNDS = 48
_FEWEST_PAIRS = 64
_SHAKEN_SWEEPS = 0.75
_FIRST_SHAKE = 0.6


class Search(Protocol):
    """What a back end provides. It changes `labels[W]` in place, and never the first `fixed`."""

    def __init__(self, bigrams: Bigrams, labels: np.ndarray, classes: int, fixed: int) -> None: ...

    def improve(self, begin: int, end: int) -> int:
        """Find each of these words its best class as things stand, then make, in order, the moves
        that still raise the likelihood. Returns how many were made."""


def exchange_classes(
    stream: Tensor,
    classes: int,
    *,
    fixed: list[int] | None = None,
    size: int | None = None,
    sweeps: int = 10,
    search: type[Search] | None = None,
) -> Tensor:
    """Partition words so that a class bigram model gives their text a high likelihood.

    Words move one by one to their best class (Kneser and Ney 1993; Martin et al. 1998). Early
    passes begin by taking ever fewer of the words out of their classes, to leave local optima. The
    result depends on neither the device nor the number of threads. The work is done on the CPU.

    Args:
        stream: `[N]` word ids. The last is taken to precede the first.
        classes: How many to form of the words that are not `fixed`; fewer if there are fewer words.
        fixed: K distinct ids, such as sentence markers, that stay alone in the classes 0 to K - 1.
        size: V, which is above every id; by default, just above.
        sweeps: The most passes over the words. More of them find better classes.
        search: A back end other than the Numba kernels.

    Returns:
        `[V]` int64 classes, of which none is empty; -1 for an id neither in `stream` nor fixed.
    """
    check_integer("classes", classes, 1)
    check_integer("sweeps", sweeps, 0)
    fixed = list(fixed or [])
    ids, size = _checked_ids(stream, fixed, size)
    counts = np.bincount(ids, minlength=size)
    counts[fixed] = 0
    by_frequency = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    words = np.concatenate([np.array(fixed, np.int64), by_frequency])
    ranks = np.full(size, -1, np.int32)
    ranks[words] = np.arange(len(words))
    # The most frequent words start alone, and all the others in the last class.
    total = len(fixed) + int(classes)
    labels = np.arange(len(words), dtype=np.int32).clip(max=min(total, len(words)) - 1)
    if 1 < classes < len(by_frequency):
        if search is None:
            from seqprob.ops.exchange.cpu import KernelSearch

            search = KernelSearch
        bigrams = Bigrams.of(ranks[ids], len(words))
        _sweep(search, bigrams, labels, len(fixed), sweeps)
    result = np.full(size, -1, np.int64)
    result[words] = labels
    return torch.from_numpy(result).to(stream.device)


def _sweep(
    search: type[Search], bigrams: Bigrams, labels: np.ndarray, fixed: int, sweeps: int
) -> None:
    """A round's words are judged at once, which lets threads share them."""
    pairs, classes = bigrams.offsets.sum(0)[fixed:], int(labels.max()) + 1
    rounds = weighted_ranges(pairs, max(int(pairs[-1] - pairs[0]) // _ROUNDS, _FEWEST_PAIRS))
    shaken, draws = int(max(sweeps - 2, 0) * _SHAKEN_SWEEPS), np.random.default_rng(0)
    with progress("Clustering", total=sweeps) as advance:
        for sweep in range(sweeps):
            if 0 < sweep <= shaken:
                _shake(labels[fixed:], _FIRST_SHAKE * (1 - (sweep - 1) / shaken), draws)
            if sweep <= shaken:
                state = search(bigrams, labels, classes, fixed)
            moves = sum(state.improve(fixed + begin, fixed + end) for begin, end in rounds)
            if not moves and sweep >= shaken:
                break
            advance(1)


def _shake(labels: np.ndarray, share: float, draws: np.random.Generator) -> None:
    """Pool about this share of the words in the class that has most, and leave none empty.

    Single moves cannot take a group of like words out of a poor class, since each holds the rest.
    """
    order = draws.permutation(len(labels))
    pooled = draws.random(len(labels)) < share
    pooled[order[np.unique(labels[order], return_index=True)[1]]] = False
    labels[pooled] = np.bincount(labels).argmax()


def _checked_ids(stream: Tensor, fixed: list[int], size: int | None) -> tuple[np.ndarray, int]:
    if not isinstance(stream, Tensor) or stream.dtype not in (torch.int32, torch.int64):
        raise ValueError("stream must be a tensor of int32 or int64 ids")
    if stream.ndim != 1 or not 0 < len(stream) < 2**31:
        raise ValueError(f"stream must be a vector of 1 to 2**31 - 1 ids, not {list(stream.shape)}")
    if len(set(fixed)) < len(fixed):
        raise ValueError(f"fixed lists an id twice: {fixed}")
    if size is not None:
        check_integer("size", size, 1)
    ids = stream.cpu().numpy()
    extremes = [int(ids.min()), int(ids.max()), *fixed]
    for id_ in extremes:
        check_integer("an id", id_, 0, None if size is None else size - 1)
    return ids, max(extremes) + 1 if size is None else size
