"""Kernels for a trie that is built in parts. They work on what has just been read from disk."""

import numpy as np
from numba import uint64

from seqprob.runtime.intrinsics import prefetch
from seqprob.runtime.jit import kernel

_AHEAD = 24


@kernel
def _combine(
    ordered: np.ndarray,
    bits: int,
    counts: np.ndarray,
    links: np.ndarray,
    totals: np.ndarray,
    kept_links: np.ndarray,
    places: np.ndarray,
) -> int:
    """`ordered` holds `key << bits | origin`, and is left with the distinct keys at its start."""
    row, previous, total = 0, -1, 0
    for i in range(len(ordered)):
        key, origin = ordered[i] >> bits, uint64(ordered[i] & (1 << bits) - 1)
        row += (key != previous) & (total > 0)
        total = total * (key == previous) + counts[origin]
        at = uint64(row)
        ordered[at], totals[at], kept_links[at], places[origin] = key, total, links[origin], row
        previous = key
    return row + (total > 0)


def merge_counts(
    keys: np.ndarray, least: int, counts: np.ndarray, links: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Add up the counts of equal keys, and drop the keys whose sum is 0.

    Args:
        keys: `[N]`, int64, less than `2**63 // (2 * N)` above `least`. They are overwritten.
        least: No key is smaller.
        counts: `[N]`, none negative.
        links: `[N]`: anything that equal keys share.

    Returns:
        The ascending keys, their counts and links, and the int32 place of each given key.
    """
    bits = len(keys).bit_length()
    keys -= least
    keys <<= bits
    keys |= np.arange(len(keys))
    keys.sort()  # in vector registers, which an argsort is not
    totals, kept_links = np.empty_like(counts), np.empty_like(links)
    places = np.empty(len(keys), np.int32)
    rows = _combine(keys, bits, counts, links, totals, kept_links, places)
    keys[:rows] += least
    return keys[:rows], totals[:rows], kept_links[:rows], places


@kernel
def _sort_by_page(
    rows: np.ndarray, starts: np.ndarray, places: np.ndarray, origins: np.ndarray, cuts: np.ndarray
) -> None:
    pages = np.empty(len(rows), np.uint32)
    for i in range(len(rows)):
        page, span = 0, len(starts) - 1
        while span > 1:
            page += (span >> 1) * (starts[uint64(page + (span >> 1))] <= rows[i])
            span -= span >> 1
        pages[i] = page
        cuts[uint64(page + 2)] += 1
    for page in range(2, len(cuts)):
        cuts[page] += cuts[page - 1]
    for i in range(len(rows)):
        at = uint64(cuts[pages[i] + uint64(1)])
        places[at], origins[at] = rows[i] - starts[pages[i]], i
        cuts[pages[i] + uint64(1)] += 1


def sort_by_page(rows: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, ...]:
    """A stable sort of rows by the pages that begin at `starts[P + 1]`.

    Returns each row's int32 place within its page and its origin, and the `[P + 1]` offsets.
    """
    places, origins = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32)
    cuts = np.zeros(len(starts) + 1, np.int64)
    _sort_by_page(rows, starts, places, origins, cuts)
    return places, origins, cuts[:-1]


@kernel
def add_at(sums: np.ndarray, places: np.ndarray, amounts: np.ndarray) -> None:
    """`np.add.at`, with the cache misses overlapping. No place is checked."""
    for i in range(len(places)):
        prefetch(sums, places[min(i + _AHEAD, len(places) - 1)])
        sums[uint64(places[i])] += amounts[i]
