"""Counting and sorting n-grams on the CPU.

N-grams that share a context are already together, so only their last words need sorting. A key
is `word << 32 | origin`, which makes all keys distinct.
"""

import numpy as np
import torch
from numba import uint32, uint64
from torch import Tensor

from seqprob.runtime.intrinsics import prefetch
from seqprob.runtime.jit import kernel
from seqprob.runtime.progress import progress
from seqprob.runtime.threads import (
    even_ranges,
    parallel_map,
    parallel_stream,
    thread_count,
    weighted_ranges,
)

_BLOCK = 1 << 15  # occurrences that go through all the orders together, while in the cache
_FEW = 64
_MAX_DIGIT_BITS = 11


@kernel
def _sort(keys: np.ndarray, begin: int, end: int, spare: np.ndarray, tally: np.ndarray) -> None:
    """Sort `keys[begin:end]` by word."""
    low, n = uint64(begin), uint64(end - begin)
    if n <= _FEW:  # by rank: n * n comparisons, but in vectors and with no branch
        for i in range(n):
            key, rank = keys[low + i], uint64(0)
            for j in range(n):
                rank += uint64(keys[low + j] < key)
            spare[rank] = key
        for i in range(n):
            keys[low + i] = spare[i]
        return
    union, word_bits, digit_bits = 0, 1, 6
    for i in range(n):
        union |= keys[low + i]
    while union >> 32 >> word_bits:
        word_bits += 1
    while digit_bits < _MAX_DIGIT_BITS and n >> uint64(digit_bits):
        digit_bits += 1
    passes = (word_bits + digit_bits - 1) // digit_bits
    digit_bits = (word_bits + passes - 1) // passes
    mask = (1 << digit_bits) - 1
    for shift in range(32, 32 + word_bits, digit_bits):
        for digit in range(mask + 1):
            tally[digit] = 0
        for i in range(n):
            tally[uint64(keys[low + i] >> shift & mask)] += 1
        total = 0
        for digit in range(mask + 1):
            total, tally[digit] = total + tally[digit], total
        for i in range(n):
            at = uint64(keys[low + i] >> shift & mask)
            spare[tally[at]] = keys[low + i]
            tally[at] += 1
        for i in range(n):
            keys[low + i] = spare[i]


@kernel
def _tally(values: np.ndarray, sizes: np.ndarray) -> None:
    for i in range(len(values)):
        prefetch(sizes, values[min(i + 32, len(values) - 1)])
        sizes[uint32(values[i])] += 1


@kernel
def _group(values: np.ndarray, base: int, cursors: np.ndarray, out: np.ndarray) -> None:
    """Each value's index, counted from `base`, goes where that value's cursor is."""
    last = len(values) - 1
    for i in range(len(values)):
        prefetch(cursors, values[min(i + 32, last)])
        prefetch(out, cursors[uint32(values[min(i + 16, last)])])
        value = uint32(values[i])
        out[uint32(cursors[value])] = base + i
        cursors[value] += 1


def _grouped(values: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Counting sort of values below `size`: their indices in order, and each value's offset."""
    # Each part needs cursors of its own, which must not outweigh the values.
    part_count = max(1, min(thread_count(), len(values) // size))
    parts = [slice(*span) for span in even_ranges(len(values), -(-len(values) // part_count))]
    cursors = np.zeros((len(parts) + 1, size), np.int32)
    parallel_map(lambda i: _tally(values[parts[i]], cursors[i + 1]), range(len(parts)))
    offsets = np.zeros(size + 1, np.int32)
    np.cumsum(cursors.sum(0, dtype=np.int32), out=offsets[1:])
    cursors[0] = offsets[:-1]
    for i in range(1, len(parts)):
        cursors[i] += cursors[i - 1]
    out = np.empty(len(values), np.int32)
    parallel_map(
        lambda i: _group(values[parts[i]], parts[i].start, cursors[i], out), range(len(parts))
    )
    return out, offsets


@kernel
def _extend(
    stream: np.ndarray,
    shift: int,
    keys: np.ndarray,
    sizes: np.ndarray,
    last_words: np.ndarray,
    eos: int,
    words: np.ndarray,
    counts: np.ndarray,
    fanouts: np.ndarray,
) -> int:
    """Split groups of `sizes` occurrences by the word `shift` places after each one's origin.

    Groups that end in `eos` are dropped. `keys` is left grouped by the new rows, whose number is
    returned.
    """
    source, live, largest = uint64(0), uint64(0), 0
    for group in range(len(sizes)):
        size = uint64(sizes[group])
        largest = max(largest, sizes[group])
        if last_words[group] != eos:
            for i in range(size):
                keys[live + i] = keys[source + i]
            live += size
        source += size
    for i in range(live):
        prefetch(stream, uint32(keys[min(i + uint64(24), live - uint64(1))]) + shift)
        origin = uint32(keys[i])
        keys[i] = np.int64(stream[origin + uint64(shift)]) << 32 | origin

    spare, tally = np.empty(largest, np.int64), np.empty(1 << _MAX_DIGIT_BITS, np.uint32)
    begin, rows = 0, 0
    for group in range(len(sizes)):
        end, before = begin + sizes[group] * (last_words[group] != eos), rows
        if end - begin > 1:
            _sort(keys, begin, end, spare, tally)
        previous, run = -1, 0
        for i in range(begin, end):
            word = keys[uint64(i)] >> 32
            rows += word != previous
            run = run * (word == previous) + 1
            words[uint64(rows - 1)], counts[uint64(rows - 1)], previous = word, run, word
        fanouts[group], begin = rows - before, end
    return rows


def _split_groups(
    stream: np.ndarray, shift: int, keys: np.ndarray, sizes: np.ndarray, last: np.ndarray, eos: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    words, counts = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    fanouts = np.empty(len(sizes), np.int32)
    rows = _extend(stream, shift, keys, sizes, last, eos, words, counts, fanouts)
    return words[:rows], counts[:rows], fanouts


def count_levels(
    stream: Tensor, unigrams: Tensor, order: int, eos: int
) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
    text, sizes = stream.numpy(), unigrams.numpy()
    origins, offsets = _grouped(text, len(sizes))

    def count_block(span: tuple[int, int]) -> list[tuple[np.ndarray, ...]]:
        """All the n-grams that start with a run of words."""
        keys = origins[offsets[span[0]] : offsets[span[1]]].astype(np.int64)
        levels: list[tuple[np.ndarray, ...]] = []
        words, counts = np.arange(*span, dtype=np.int32), sizes[slice(*span)]
        for shift in range(1, order):
            words, counts, fanouts = _split_groups(text, shift, keys, counts, words, eos)
            levels.append((words, counts, fanouts))
        return levels

    # Room for the worst case costs nothing until it is written to.
    room = max(len(text), len(sizes))
    columns = [[np.empty(room, np.int32) for _ in range(order - 1)] for _ in range(3)]
    filled = [[0] * (order - 1) for _ in range(3)]
    blocks = weighted_ranges(offsets, _BLOCK)
    with progress("Counting", len(blocks)) as advance:
        for levels in parallel_stream(count_block, blocks):
            for n, level in enumerate(levels):
                for column, ends, part in zip(columns, filled, level, strict=True):
                    column[n][ends[n] : ends[n] + len(part)] = part
                    ends[n] += len(part)
            advance(1)
    words, counts, fanouts = (
        [torch.from_numpy(array[:end]) for array, end in zip(column, ends, strict=True)]
        for column, ends in zip(columns, filled, strict=True)
    )
    return words, counts, fanouts


@kernel
def _number(keys: np.ndarray, counts: np.ndarray, first_row: int, places: np.ndarray) -> None:
    """Give each key's origin the row of its group."""
    at = 0
    for row in range(len(counts)):
        for _ in range(counts[row]):
            prefetch(places, uint32(keys[min(at + 24, len(keys) - 1)]))
            places[uint32(keys[at])] = first_row + row
            at += 1


def unique_pairs(
    parents: Tensor, words: Tensor, parent_count: int
) -> tuple[Tensor, Tensor, Tensor]:
    origins, offsets = _grouped(parents.numpy(), parent_count)
    sizes = np.diff(offsets)
    places = np.empty(len(origins), np.int32)

    def sort_block(span: tuple[int, int]) -> tuple[np.ndarray, ...]:
        keys, block = origins[offsets[span[0]] : offsets[span[1]]].astype(np.int64), slice(*span)
        return keys, *_split_groups(words.numpy(), 0, keys, sizes[block], sizes[block], -1)

    keys, distinct, counts, fanouts = zip(
        *parallel_map(sort_block, weighted_ranges(offsets, 4 * _BLOCK)), strict=True
    )
    first_rows = np.cumsum([0, *map(len, distinct)]).tolist()
    parallel_map(lambda i: _number(keys[i], counts[i], first_rows[i], places), range(len(keys)))
    results = np.concatenate(distinct), np.concatenate(fanouts), places
    return tuple(map(torch.from_numpy, results))  # type: ignore[return-value]
