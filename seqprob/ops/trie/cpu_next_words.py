"""Next-word queries on the CPU, a history at a time.

A level is an order less one. The kernels take the log-probabilities as `(values, codes, book)`,
with empty arrays for the form that is not in use, so that one compilation serves both.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba import uint64
from torch import Tensor

from seqprob.ops.trie.blocks import WIDTH, Blocks
from seqprob.ops.trie.tables import UNSEEN, BackoffTables, Column
from seqprob.runtime.jit import inline, kernel
from seqprob.runtime.threads import even_ranges, parallel_map

_TASK = 1024  # histories that a thread takes at a time

Values = tuple[np.ndarray, np.ndarray, np.ndarray]


def column_arrays(column: Column) -> Values:
    if column.codebook is None:
        return column.data.numpy(), np.empty(0, np.uint8), np.empty((0, 0), np.float32)
    return np.empty(0, np.float32), column.data.numpy(), column.codebook.numpy()


def _arrays(tables: BackoffTables) -> tuple[np.ndarray, np.ndarray, Values]:
    return tables.trie.first.numpy(), tables.trie.words.numpy(), column_arrays(tables.log_probs)


@inline
def value_at(column: Values, level: int, row: int) -> float:
    return column[0][row] if len(column[0]) else column[2][level, column[1][row]]


@inline
def _successors(first: np.ndarray, history: np.ndarray, spans: np.ndarray) -> None:
    """Fill `spans[order, 2]` with the rows that each level lists after the history."""
    spans[0, 0], spans[0, 1] = 0, first[0]
    for j in range(len(history)):
        row = history[j]
        spans[j + 1, 0] = first[row] if row >= 0 else 0
        spans[j + 1, 1] = first[row + 1] if row >= 0 else 0


@inline
def row_of(words: np.ndarray, begin: int, end: int, word: int) -> int | np.int64:
    """The word's row among one context's successors, or `UNSEEN`."""
    # Successors are distinct and sorted, so word w is among the first w + 1.
    low, width = np.int64(begin), min(end - begin, word + 1)
    while width > 1:
        half = width >> 1
        low += half * (words[low + half] <= word)
        width -= half
    return low if width and words[low] == word else UNSEEN


@inline
def _highest(words: np.ndarray, spans: np.ndarray, floor: int, word: int) -> tuple[int, int]:
    """The highest level above `floor` that lists the word, and its row there; or `floor`, -1."""
    found, row = floor, -1
    for level in range(len(spans) - 1, floor, -1):
        row = row_of(words, spans[level, 0], spans[level, 1], word)
        if row >= 0:
            found = level
            break
    return found, row


def _in_parallel(
    run: Callable[..., None], shared: tuple[Any, ...], task: int, *rows: np.ndarray
) -> None:
    parallel_map(
        lambda span: run(*shared, *(part[span[0] : span[1]] for part in rows)),
        even_ranges(len(rows[0]), task),
    )


@kernel
def _log_probs_at(
    first: np.ndarray,
    words: np.ndarray,
    column: Values,
    histories: np.ndarray,
    shifts: np.ndarray,
    rows: np.ndarray,
    wanted: np.ndarray,
    out: np.ndarray,
) -> None:
    spans = np.empty((shifts.shape[1], 2), np.int64)
    for i in range(len(out)):
        if not i or rows[i] != rows[i - 1]:
            _successors(first, histories[rows[i]], spans)
        level, row = _highest(words, spans, 0, wanted[i])
        out[i] = value_at(column, level, row if level else wanted[i]) + shifts[rows[i], level]


def log_probs_at(
    tables: BackoffTables, histories: Tensor, shifts: Tensor, rows: Tensor, words: Tensor
) -> Tensor:
    out = np.empty(len(rows), np.float32)
    shared = *_arrays(tables), histories.numpy(), shifts.numpy()
    _in_parallel(_log_probs_at, shared, 16 * _TASK, rows.numpy(), words.numpy(), out)
    return torch.from_numpy(out)


@kernel
def _write_successors(
    first: np.ndarray,
    words: np.ndarray,
    column: Values,
    level: int,
    contexts: np.ndarray,
    shifts: np.ndarray,
    out: np.ndarray,
) -> None:
    for b in range(len(contexts)):
        if contexts[b] >= 0:
            for row in range(first[contexts[b]], first[contexts[b] + 1]):
                out[b, words[row]] = value_at(column, level, row) + shifts[b]


def write_successors(
    tables: BackoffTables, order: int, contexts: Tensor, shifts: Tensor, out: Tensor
) -> None:
    _write_successors(*_arrays(tables), order - 1, contexts.numpy(), shifts.numpy(), out.numpy())


@kernel
def _top_k(
    first: np.ndarray,
    words: np.ndarray,
    column: Values,
    peaks: np.ndarray,
    run_peaks: np.ndarray,
    histories: np.ndarray,
    shifts: np.ndarray,
    log_probs: np.ndarray,
    ids: np.ndarray,
) -> None:
    k, spans = ids.shape[1], np.empty((shifts.shape[1], 2), np.int64)
    for b in range(len(ids)):
        _successors(first, histories[b], spans)
        best, found = log_probs[b], 0
        for level in range(len(spans) - 1, -1, -1):
            shift, row, end = shifts[b, level], spans[level, 0], spans[level, 1]
            while row < end:
                if found == k and peaks[row // WIDTH] + shift <= best[k - 1]:
                    skip = WIDTH**2 if run_peaks[row // WIDTH**2] + shift <= best[k - 1] else WIDTH
                    row = (row | (skip - 1)) + 1
                    continue
                value, word = value_at(column, level, row) + shift, words[row]
                row += 1
                if found == k and value <= best[k - 1]:
                    continue
                if _highest(words, spans, level, word)[0] > level:
                    continue
                place, found = min(found, k - 1), min(found + 1, k)
                while place and best[place - 1] < value:
                    best[place], ids[b, place] = best[place - 1], ids[b, place - 1]
                    place -= 1
                best[place], ids[b, place] = value, word


def top_k(blocks: Blocks, histories: Tensor, shifts: Tensor, k: int) -> tuple[Tensor, Tensor]:
    log_probs, ids = (np.empty((len(shifts), k), dtype) for dtype in (np.float32, np.int64))
    shared = *_arrays(blocks.tables), *(peaks.numpy() for peaks in blocks.peaks)
    _in_parallel(_top_k, shared, _TASK, histories.numpy(), shifts.numpy(), log_probs, ids)
    return torch.from_numpy(log_probs), torch.from_numpy(ids)


@inline
def _uniform(seed: int, draw: int) -> float:
    """The given draw of SplitMix64 (Steele et al. 2014), in [0, 1)."""
    bits = uint64(seed) + uint64(draw + 1) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> uint64(31))) >> uint64(11)) * 2.0**-53


@inline
def _whole_blocks(begin: int, end: int) -> tuple[int, int]:
    """The rows of the whole blocks inside a span; an empty run at its end if there are none."""
    low, high = -(-begin // WIDTH) * WIDTH, end // WIDTH * WIDTH
    return (low, high) if low < high else (end, end)


@kernel
def _walk(column: Values, level: int, begin: int, end: int, mass: float) -> tuple[int, float]:
    """The row in which a running sum passes `mass`, or else -1, and the sum."""
    total = 0.0
    for row in range(begin, end):
        total += math.exp(value_at(column, level, row))
        if total > mass:
            return row, total
    return -1, total


@kernel
def _sample(
    first: np.ndarray,
    words: np.ndarray,
    column: Values,
    masses: np.ndarray,
    tries: int,
    histories: np.ndarray,
    shifts: np.ndarray,
    seeds: np.ndarray,
    out: np.ndarray,
) -> None:
    """A level's successors are three runs: rows, whole blocks, and rows again."""
    order = shifts.shape[1]
    spans, runs = np.empty((order, 2), np.int64), np.empty((order, 3))
    sums = np.empty(3 * order)
    for b in range(len(out)):
        _successors(first, histories[b], spans)
        total = 0.0
        for level in range(order):
            if level or not b:  # the unigrams are the same for every history
                begin, end = spans[level, 0], spans[level, 1]
                low, high = _whole_blocks(begin, end)
                runs[level, 0] = _walk(column, level, begin, low, math.inf)[1]
                runs[level, 1] = masses[high // WIDTH] - masses[low // WIDTH] if low < high else 0
                runs[level, 2] = _walk(column, level, high, end, math.inf)[1]
            weight = math.exp(np.float64(shifts[b, level]))
            for run in range(3):
                total += weight * runs[level, run]
                sums[3 * level + run] = total
        out[b] = -1
        for attempt in range(tries if 0 < total < math.inf else 0):
            mass, chosen = _uniform(seeds[b], 2 * attempt) * total, 0
            while sums[chosen] <= mass and chosen < len(sums) - 1:
                chosen += 1
            level, run = divmod(chosen, 3)
            mass = _uniform(seeds[b], 2 * attempt + 1) * runs[level, run]
            begin, end = spans[level, 0], spans[level, 1]
            low, high = _whole_blocks(begin, end)
            if run == 1:
                block, beyond = low // WIDTH, high // WIDTH
                mass += masses[block]
                while beyond - block > 1:
                    middle = (block + beyond) >> 1
                    block, beyond = (middle, beyond) if masses[middle] <= mass else (block, middle)
                begin, end, mass = block * WIDTH, beyond * WIDTH, mass - masses[block]
            else:
                begin, end = (high, end) if run else (begin, low)
            row = _walk(column, level, begin, end, mass)[0]
            if row >= 0 and _highest(words, spans, level, words[row])[0] == level:
                out[b] = words[row]
                break


def sample(
    blocks: Blocks, histories: Tensor, shifts: Tensor, tries: int, generator: torch.Generator | None
) -> Tensor:
    seeds = torch.empty(len(shifts), dtype=torch.int64).random_(generator=generator)
    out = np.empty(len(shifts), np.int64)
    shared = *_arrays(blocks.tables), blocks.masses.numpy(), tries
    _in_parallel(_sample, shared, _TASK, histories.numpy(), shifts.numpy(), seeds.numpy(), out)
    return torch.from_numpy(out)
