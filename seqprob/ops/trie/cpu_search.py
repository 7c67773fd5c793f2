"""Beam search among candidate words on the CPU, a sentence at a time."""

import math

import numpy as np
import torch
from numba import uint64
from torch import Tensor

from seqprob.ops.trie.cpu_next_words import Values, column_arrays, row_of, value_at
from seqprob.ops.trie.tables import TOO_LONG, UNSEEN, BackoffTables
from seqprob.runtime.jit import inline, kernel
from seqprob.runtime.threads import parallel_map, weighted_ranges

_TASK = 1 << 13  # positions that a thread takes at a time

Model = tuple[np.ndarray, np.ndarray, Values, Values, float, float]


@inline
def _step(model: Model, histories: np.ndarray, at: int, word: int) -> float:
    """log P(word | `histories[at]`), which then moves past the word."""
    first, words, log_probs, backoffs, log_factor, floor = model
    level, best, row, penalty = 0, word, word, 0.0
    for j in range(histories.shape[1]):
        context = histories[at, j]
        histories[at, j], row = row, min(context, UNSEEN)
        if context >= 0:
            row = row_of(words, first[context], first[context + 1], word)
            if row >= 0:
                level, best, penalty = j + 1, row, 0.0
            else:
                penalty += value_at(backoffs, j, context) + log_factor
        elif context != TOO_LONG:
            penalty += log_factor
    return max(value_at(log_probs, level, best) + penalty, floor)


@inline
def _slot(slots: np.ndarray, mask: int, histories: np.ndarray, at: int) -> np.int64:
    """Where a hash table has the row that equals `histories[at]`, or else room for it."""
    key = uint64(0)
    for j in range(histories.shape[1]):
        key = (key + uint64(histories[at, j])) * uint64(0x9E3779B97F4A7C15)
    slot = np.int64(key >> uint64(32)) & mask
    while slots[slot] >= 0:
        same = True
        for j in range(histories.shape[1]):
            same &= histories[slots[slot], j] == histories[at, j]
        if same:
            break
        slot = (slot + 1) & mask
    return slot


@inline
def _add_logs(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))


@kernel
def _lowest_kept(scores: np.ndarray, count: int, beam: int) -> tuple[float, int]:
    """The least of the `beam` best scores, and how many of those equal it, by a heap."""
    heap = np.empty(beam)
    for i in range(beam):
        heap[i] = -math.inf
    for i in range(count):
        if scores[i] > heap[0]:
            place = 0
            while 2 * place + 1 < beam:
                child = 2 * place + 1
                child += child + 1 < beam and heap[child + 1] < heap[child]
                if heap[child] >= scores[i]:
                    break
                heap[place], place = heap[child], child
            heap[place] = scores[i]
    ties = 0
    for i in range(beam):
        ties += heap[i] == heap[0]
    return heap[0], ties


@kernel
def _search(
    model: Model,
    start: np.ndarray,
    eos: int,
    choices: tuple[np.ndarray, ...],
    beam: int,
    margin: float,
    summing: bool,
    room: int,
    trail: np.ndarray,
    offsets: np.ndarray,
    paths: np.ndarray,
    totals: np.ndarray,
) -> int:
    """Search until a sentence needs more `room` for extensions or a longer `trail`.

    A row of the trail is a kept hypothesis: the row of its parent, and its last candidate.
    """
    first, own, bounds, ids = choices
    live, grown = np.empty((room, len(start)), np.int32), np.empty((room, len(start)), np.int32)
    live_scores, scores = np.empty(room), np.empty(room)
    links, slots = np.empty((room, 2), np.int64), np.empty(4 * room, np.int64)
    for sentence in range(len(totals)):
        for j in range(len(start)):
            live[0, j] = start[j]
        live_scores[0], alive, written = 0.0, 1, 1
        for position in range(offsets[sentence], offsets[sentence + 1]):
            extensions = alive * (first[position + 1] - first[position])
            if extensions > room or written + min(extensions, beam) > len(trail):
                return sentence
            size, count, best = 2, 0, -math.inf
            while size < 2 * extensions:
                size *= 2
            for slot in range(size):
                slots[slot] = -1
            for parent in range(alive):
                for candidate in range(first[position], first[position + 1]):
                    for j in range(len(start)):
                        grown[count, j] = live[parent, j]
                    score = live_scores[parent] + own[candidate]
                    for token in range(bounds[candidate], bounds[candidate + 1]):
                        score += _step(model, grown, count, ids[token])
                    slot = _slot(slots, size - 1, grown, count)
                    twin = slots[slot]
                    new = twin < 0
                    if new:
                        slots[slot], twin, scores[count] = count, count, -math.inf
                        count += 1
                    if new or score > scores[twin]:
                        links[twin, 0], links[twin, 1] = written - alive + parent, candidate
                    scores[twin] = (
                        _add_logs(scores[twin], score) if summing else max(scores[twin], score)
                    )
                    best = max(best, scores[twin])
            least, ties = _lowest_kept(scores, count, beam) if count > beam else (-math.inf, count)
            alive = 0
            for i in range(count):
                ties -= scores[i] == least
                if scores[i] >= best - margin and (
                    scores[i] > least or (scores[i] == least and ties >= 0)
                ):
                    for j in range(len(start)):
                        live[alive, j] = grown[i, j]
                    live_scores[alive] = scores[i]
                    trail[written, 0], trail[written, 1] = links[i, 0], links[i, 1]
                    alive, written = alive + 1, written + 1
        best, total, row = -math.inf, -math.inf, written - alive
        for i in range(alive):
            score = live_scores[i] + _step(model, live, i, eos)
            total = _add_logs(total, score)
            if score > best:
                best, row = score, written - alive + i
        totals[sentence] = total if summing else best
        for position in range(offsets[sentence + 1] - 1, offsets[sentence] - 1, -1):
            row, paths[position] = trail[row, 0], trail[row, 1]
    return len(totals)


def search(
    tables: BackoffTables,
    start: Tensor,
    eos: int,
    offsets: Tensor,
    choices: tuple[Tensor, Tensor, Tensor, Tensor],
    *,
    beam: int,
    margin: float,
    floor: float,
    summing: bool,
    factor: float,
) -> tuple[Tensor, Tensor]:
    """The best candidate at each position `[P]`, and each sentence's score `[B]`, in float64.

    Hypotheses with the same rows of the trie are merged. `decoding.lattices.search` describes the
    last arguments, and does the same for any model and device.

    Args:
        tables: The model.
        start: `[order - 1]`: the history that opens a sentence.
        eos: The word that closes one.
        offsets: `[B + 1]`, in positions.
        choices: Each position's first candidate `[P + 1]`, the candidates' log scores `[C]`, their
            first tokens `[C + 1]`, and the tokens' ids.
    """
    trie, columns = tables.trie, map(column_arrays, (tables.log_probs, tables.backoffs))
    model = trie.first.numpy(), trie.words.numpy(), *columns, math.log(factor), float(floor)
    types = torch.int64, torch.float64, torch.int64, torch.int32
    arrays = tuple(
        t.to(dtype).contiguous().numpy() for t, dtype in zip(choices, types, strict=True)
    )
    bounds = offsets.contiguous().numpy()
    paths, totals = np.empty(bounds[-1], np.int64), np.empty(len(bounds) - 1)
    settings = model, start.numpy(), eos, arrays, min(beam, 1 << 40), float(margin), summing

    def run(span: tuple[int, int]) -> None:
        (begin, end), room = span, 1 << 10
        while begin < end:
            # Pages that are never written cost nothing.
            length = int(np.diff(bounds[begin : end + 1]).max())
            trail = np.empty((1 + length * min(beam, room // 16), 2), np.int64)
            begin += _search(*settings, room, trail, bounds[begin:], paths, totals[begin:end])
            room *= 4

    parallel_map(run, weighted_ranges(bounds, _TASK))
    return torch.from_numpy(paths), torch.from_numpy(totals)
