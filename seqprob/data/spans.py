"""Cutting UTF-8 text into fields, and numbering the distinct ones, without making strings."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import int64, uint32, uint64

from seqprob.runtime.intrinsics import load_eight, prefetch
from seqprob.runtime.jit import inline, kernel

_PADDING = bytes(8)  # kernels read eight bytes at a time
_BATCH = 64  # look-ups whose cache misses overlap


@kernel
def _cut(text: np.ndarray, size: int, edges: np.ndarray, line_offsets: np.ndarray) -> int:
    # Store always and advance conditionally: a branch would be mispredicted at every word.
    separators = uint64(1 << 32 | 1 << 13 | 1 << 10 | 1 << 9)  # space, CR, LF, tab
    edge, line, was_gap = uint64(0), uint64(1), uint64(1)
    for i in range(size):
        byte = text[i]
        is_gap = (separators >> uint64(min(byte, 63))) & uint64(1)
        edges[edge] = i
        edge += is_gap ^ was_gap
        line_offsets[line] = edge >> uint64(1)
        line += uint64(byte == 10)
        was_gap = is_gap
    return line


@dataclass(frozen=True)
class Spans:
    """Fields of a text: field i is `text[bounds[i, 0]:bounds[i, 1]]`."""

    text: np.ndarray
    bounds: np.ndarray

    @staticmethod
    def padded(lines: bytes) -> np.ndarray:
        """Bytes in the form that `text` needs."""
        if len(lines) >= 2**31:
            raise ValueError("a line is longer than the limit of 2 GB")
        return np.frombuffer(lines + _PADDING, np.uint8)

    @classmethod
    def cut(cls, lines: bytes) -> tuple[Self, np.ndarray]:
        """The fields of whole lines, and the offsets `[lines + 1]` of each line's first."""
        text = cls.padded(lines)
        edges, offsets = np.empty(len(lines) + 2, np.int32), np.empty(len(lines) + 2, np.int32)
        offsets[0] = 0
        offsets = offsets[: _cut(text, len(lines), edges, offsets)].astype(np.int64)
        return cls(text, edges[: 2 * offsets[-1]].reshape(-1, 2)), offsets

    def __len__(self) -> int:
        return len(self.bounds)

    def take(self, indices: np.ndarray) -> "Spans":
        return Spans(self.text, self.bounds.take(indices, axis=0))

    def strings(self) -> list[str]:
        joined = np.empty(int(np.diff(self.bounds).sum()) + len(self), np.uint8)
        _join(self.text, self.bounds, joined)
        return joined.tobytes().decode().split("\n")[:-1]


@kernel
def _join(text: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    at = 0
    for i in range(len(bounds)):
        for j in range(bounds[i, 0], bounds[i, 1]):
            out[at] = text[j]
            at += 1
        out[at] = 10
        at += 1


@inline
def _chunk(text: np.ndarray, start: int, left: int) -> uint64:
    """Up to eight bytes of a field that has `left` more from `start`."""
    return load_eight(text, start) << uint64(64 - 8 * min(left, 8))


@kernel
def _probe(
    slots: np.ndarray,
    known_text: np.ndarray,
    known: np.ndarray,
    text: np.ndarray,
    bounds: np.ndarray,
    ids: np.ndarray,
    insert: bool,
) -> int:
    """Open addressing. A slot is (first eight bytes, length << 32 | id), so most words are
    compared without leaving it. Returns the number of words inserted, or -1 if they overflow."""
    mask, multiplier = uint64(len(slots) - 1), uint64(0x9E3779B97F4A7C15)
    homes = np.empty(_BATCH, np.uint64)
    inserted = 0
    for begin in range(0, len(bounds), _BATCH):
        end = min(begin + _BATCH, len(bounds))
        for i in range(begin, end):
            mixed, at, stop = uint64(0), int64(bounds[i, 0]), bounds[i, 1]
            while at < stop:
                mixed = (mixed ^ _chunk(text, at, stop - at)) * multiplier
                mixed ^= mixed >> uint64(32)
                at += 8
            homes[i - begin] = (mixed * multiplier) >> uint64(32) & mask
            prefetch(slots, 2 * int64(homes[i - begin]))
        for i in range(begin, end):
            start, length = bounds[i, 0], bounds[i, 1] - bounds[i, 0]
            head, slot, found = _chunk(text, start, length), homes[i - begin], -1
            while slots[slot, 1]:
                if slots[slot, 0] == head and slots[slot, 1] >> uint64(32) == uint64(length):
                    word, at = uint32(slots[slot, 1]), 8
                    while at < length and _chunk(text, start + at, length - at) == _chunk(
                        known_text, known[word, 0] + at, length - at
                    ):
                        at += 8
                    if at >= length:
                        found = word
                        break
                slot = (slot + uint64(1)) & mask
            if found < 0 and insert:
                if inserted == len(known):
                    return -1
                found = inserted
                slots[slot, 0], slots[slot, 1] = head, uint64(length) << uint64(32) | uint64(found)
                known[found, 0], known[found, 1] = start, start + length
                inserted += 1
            ids[i] = found
    return inserted


class SpanIndex:
    """Numbers the distinct fields of `spans` in order of first appearance.

    Attributes:
        ids: `[len(spans)]`, the number of each field.
        distinct: The fields that the numbers stand for.
    """

    def __init__(self, spans: Spans) -> None:
        self.ids = np.empty(len(spans), np.int32)
        room, count = 1 << min(len(spans).bit_length(), 16), -1
        while count < 0:
            self._slots, known = np.zeros((2 * room, 2), np.uint64), np.empty((room, 2), np.int32)
            count = _probe(self._slots, spans.text, known, spans.text, spans.bounds, self.ids, True)
            room *= 4
        self.distinct = Spans(spans.text, known[:count])

    def find(self, spans: Spans) -> np.ndarray:
        """The numbers of another text's fields, or -1."""
        ids, known = np.empty(len(spans), np.int32), self.distinct
        _probe(self._slots, known.text, known.bounds, spans.text, spans.bounds, ids, False)
        return ids
