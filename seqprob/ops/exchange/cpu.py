"""The search in Numba: threads choose classes for a round of words, and one thread moves them.

With f(n) = n log n, the log-likelihood is sum f(N(c, d)) - 2 sum f(N(c)) and a constant. A word
changes only the cells of the classes that it stands beside, which its *profile* `[2, C]` counts.
"""

import math
from typing import NamedTuple

import numpy as np

from seqprob.ops.exchange.bigrams import Bigrams
from seqprob.ops.exchange.reference import MIN_GAIN
from seqprob.runtime.jit import kernel
from seqprob.runtime.threads import parallel_map, thread_count, weighted_ranges

_TABULATED = 1 << 16
_N_LOG_N = np.arange(_TABULATED) * np.log(np.arange(_TABULATED).clip(min=1))
_THREADED_CELLS = 1 << 19


class ClassCounts(NamedTuple):
    """What the likelihood depends on, kept up to date as words move.

    Attributes:
        pairs: `[2, C, C]`: at `[side, d, c]`, how often class c has class d on that side.
        steps: `[2, C, C]`: f(pairs + 1) - f(pairs). Most of a profile's counts are 1.
        sizes: `[C]`: the tokens in each class.
        n_log_n: f of the small counts.
    """

    pairs: np.ndarray
    steps: np.ndarray
    sizes: np.ndarray
    n_log_n: np.ndarray


class KernelSearch:
    def __init__(self, bigrams: Bigrams, labels: np.ndarray, classes: int, fixed: int) -> None:
        table = bigrams.between_classes(labels, classes)
        pairs = np.ascontiguousarray(np.stack([table.T, table]))
        steps = np.log1p(pairs) + pairs * np.log1p(1 / pairs.clip(min=1))
        self._counts = ClassCounts(pairs, steps, table.sum(1, dtype=np.int64), _N_LOG_N)
        self._bigrams, self._labels, self._fixed = bigrams, labels, fixed
        self._classes, self._proposals = classes, labels.copy()
        # A word costs about one pass over the classes for each class beside it.
        self._work = np.append(0, np.diff(bigrams.offsets).clip(max=classes).sum(0).cumsum())

    def improve(self, begin: int, end: int) -> int:
        shared = (self._bigrams, self._counts, self._labels, self._proposals)

        def propose(span: tuple[int, int]) -> None:
            scratch = self._profile(), np.empty(self._classes), np.empty(self._classes)
            _propose(*shared, *scratch, self._fixed, begin + span[0], begin + span[1])

        work = self._work[begin : end + 1]
        total = int(work[-1] - work[0])
        threads = thread_count() if total * self._classes > _THREADED_CELLS else 1
        parallel_map(propose, weighted_ranges(work, total // threads + 1))
        return _move(*shared, self._profile(), begin, end)

    def _profile(self) -> np.ndarray:
        return np.empty((2, self._classes), np.int32)


@kernel
def _rise(n_log_n: np.ndarray, count: int, extra: int) -> float:
    """f(count + extra) - f(count)."""
    after = count + extra
    if after < _TABULATED:
        return n_log_n[np.uint64(after)] - n_log_n[np.uint64(count)]
    return extra * math.log(after) + count * math.log1p(extra / max(count, 1))


@kernel
def _fill_profile(bigrams: Bigrams, labels: np.ndarray, word: int, profile: np.ndarray) -> None:
    for side in range(2):
        for label in range(profile.shape[1]):
            profile[side, label] = 0
        for pair in range(bigrams.offsets[side, word], bigrams.offsets[side, word + 1]):
            profile[side, labels[bigrams.neighbours[side, pair]]] += bigrams.counts[side, pair]


@kernel
def _gain(
    counts: ClassCounts, profile: np.ndarray, repeats: int, total: int, home: int, target: int
) -> float:
    """What a word adds to the likelihood in `target`, once it is taken out of `home`."""
    pairs, _, sizes, f = counts
    stays = target == home
    within = profile[0, target] + profile[1, target] + repeats
    gain = _rise(f, pairs[0, target, target] - stays * within, within)
    gain -= 2 * _rise(f, sizes[target] - stays * total, total)
    for side in range(2):
        for label in range(len(sizes)):
            beside = profile[side, label]
            if beside and label != target:
                own = stays * beside + (label == home) * profile[1 - side, target]
                gain += _rise(f, pairs[1 - side, target, label] - own, beside)
    return gain


@kernel
def _propose(
    bigrams: Bigrams,
    counts: ClassCounts,
    labels: np.ndarray,
    proposals: np.ndarray,
    profile: np.ndarray,
    gains: np.ndarray,
    size_gains: np.ndarray,
    fixed: int,
    begin: int,
    end: int,
) -> None:
    """`_gain` for all the targets at once, and the best of them."""
    pairs, steps, sizes, f = counts
    classes = len(sizes)
    for word in range(begin, end):
        home, total, repeats = np.int64(labels[word]), bigrams.totals[word], bigrams.repeats[word]
        if word == begin or total != bigrams.totals[word - 1]:
            for c in range(classes):
                size_gains[c] = -2 * _rise(f, sizes[c], total)
        for c in range(classes):
            gains[c] = size_gains[c]
        _fill_profile(bigrams, labels, word, profile)
        for side in range(2):
            for label in range(classes):
                beside = profile[side, label]
                if beside == 1:
                    for c in range(classes):
                        gains[c] += steps[side, label, c]
                elif beside:
                    for c in range(classes):
                        gains[c] += _rise(f, pairs[side, label, c], beside)
        best, top = home, _gain(counts, profile, repeats, total, home, home)
        for c in range(fixed, classes):
            if c == home:
                continue
            gain = gains[c]
            if repeats or profile[0, c] or profile[1, c]:
                # The sums above took the cell (c, c) twice, and the word's pairs as still in home.
                within = profile[0, c] + profile[1, c] + repeats
                gain += _rise(f, pairs[0, c, c], within)
                for side in range(2):
                    gain -= _rise(f, pairs[0, c, c], profile[side, c])
                    cell, beside = pairs[side, home, c], profile[side, home]
                    gain += _rise(f, cell - profile[1 - side, c], beside) - _rise(f, cell, beside)
            if gain > top + MIN_GAIN:
                best, top = np.int64(c), gain
        proposals[word] = best


@kernel
def _move(
    bigrams: Bigrams,
    counts: ClassCounts,
    labels: np.ndarray,
    proposals: np.ndarray,
    profile: np.ndarray,
    begin: int,
    end: int,
) -> int:
    pairs, steps, sizes, f = counts
    moves = 0
    for word in range(begin, end):
        home, target = np.int64(labels[word]), np.int64(proposals[word])
        if target == home:
            continue
        _fill_profile(bigrams, labels, word, profile)
        total, repeats = bigrams.totals[word], bigrams.repeats[word]
        staying = _gain(counts, profile, repeats, total, home, home)
        if _gain(counts, profile, repeats, total, home, target) <= staying + MIN_GAIN:
            continue
        for c, sign in ((target, 1), (home, -1)):
            sizes[c] += sign * total
            profile[0, c] += repeats
            for side in range(2):
                for label in range(len(sizes)):
                    if profile[side, label]:
                        cell = pairs[side, label, c] + sign * profile[side, label]
                        pairs[side, label, c] = pairs[1 - side, c, label] = cell
                        steps[side, label, c] = steps[1 - side, c, label] = _rise(f, cell, 1)
            profile[0, c] -= repeats
        labels[word] = target
        moves += 1
    return moves
