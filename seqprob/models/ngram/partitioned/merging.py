"""Joining the runs of all ranks into shards, from the lowest order up."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from seqprob.models.ngram.partitioned.plan import Sizes
from seqprob.models.ngram.partitioned.routes import Delivery, Routes
from seqprob.models.ngram.partitioned.runs import Runs, word_bits
from seqprob.models.ngram.partitioned.shard import Shard
from seqprob.models.ngram.partitioned.suffixes import SuffixLinks
from seqprob.ops.trie.cpu_parts import merge_counts
from seqprob.ops.trie.tables import check_rows
from seqprob.runtime import ranks
from seqprob.runtime.progress import progress
from seqprob.runtime.scratch import DiskVector, Scratch
from seqprob.runtime.threads import even_ranges, parallel_map, parallel_stream

_PIECE = 1 << 16


def word_starts(words: int) -> np.ndarray:
    """`[ranks + 1]`: which rank answers for which unigrams."""
    return words * np.arange(ranks.world_size() + 1) // ranks.world_size()


class _Merged(NamedTuple):
    """Where the n-grams of one order's runs went: to which part, and to which place in it."""

    routes: Routes
    places: DiskVector
    part_starts: np.ndarray


class Merger:
    """Merges one order after another, and remembers where the rows of the last one's runs went."""

    def __init__(self, words: int, sizes: Sizes, scratch: Scratch) -> None:
        self._bits, self._sizes, self._scratch = word_bits(words), sizes, scratch
        self._lower_starts, self._listed = word_starts(words), words
        self._lower: _Merged | None = None

    def merge_all(self, levels: Sequence[Runs], min_counts: Sequence[int]) -> list[Shard]:
        """A shard for each order from 2 up. The runs are closed."""
        with progress("Merging", len(levels)) as advance:
            return [
                self._merge(runs, min_count, runs is levels[-1], advance)
                for runs, min_count in zip(levels, min_counts, strict=True)
            ]

    def _merge(
        self, runs: Runs, min_count: int, is_last: bool, advance: Callable[[float], None]
    ) -> Shard:
        count = (len(runs.bounds) - 1) * ranks.world_size()
        even = sum(ranks.gather(len(runs.keys))) // (4 * ranks.world_size())
        # No part is over a stride for each run larger than its samples suggest.
        stride = max(min(self._sizes.part, even) // (2 * count), 1)
        samples = [self._relate(runs, run, stride) for run in range(len(runs.bounds) - 1)]
        if self._lower is not None:
            self._lower.places.close()
        splitters = self._splitters(np.concatenate(ranks.gather(np.concatenate(samples))), stride)
        ends = np.append(splitters[:, :-1], splitters[-1, -1])
        routes = Routes(np.stack([_cuts(runs.keys, *span, ends) for span in pairwise(runs.bounds)]))

        own, scratch = splitters[ranks.rank()], self._scratch
        keys, counts = scratch.vector(np.int64), scratch.vector(runs.counts.dtype)
        links = SuffixLinks(self._lower_starts, self._sizes, scratch)
        places, bounds, listed = None if is_last else scratch.vector(np.int32), [0], 0

        def merge(part: int, *inbox: np.ndarray) -> tuple[tuple, np.ndarray]:
            keys, counts, suffixes, places = merge_counts(inbox[0], int(own[part]), *inbox[1:])
            return (keys, counts, links.sort(suffixes)), places

        deliveries = map(Delivery, range(routes.destinations))
        for part_keys, part_counts, sorted_links in routes.deliver(
            deliveries, runs.vectors, merge, places
        ):
            keys.append(part_keys)
            counts.append(part_counts)
            links.append(sorted_links)
            bounds.append(len(keys))
            listed += int(np.count_nonzero(part_counts >= min_count))
            advance(1 / routes.destinations)
        for vector in runs.vectors:
            vector.close()

        self._listed += sum(ranks.gather(listed))
        check_rows(self._listed)
        part_starts = np.append(0, np.concatenate(ranks.gather(np.diff(bounds))).cumsum())
        if places is not None:
            self._lower = _Merged(routes, places, part_starts[:-1].astype(counts.dtype))
        self._lower_starts = starts = part_starts[:: routes.destinations]
        return Shard(
            self._bits, keys, counts, links, own, np.array(bounds), starts, self._sizes.part
        )

    def _relate(self, runs: Runs, run: int, stride: int) -> np.ndarray:
        """Make a run refer to the merged order below, not to its own. Returns a sample of keys."""
        start, stop = runs.bounds[run : run + 2]
        rows = None
        if self._lower is not None:
            routes, places, part_starts = self._lower
            cuts = routes.cuts[run]
            rows = part_starts.repeat(np.diff(cuts))
            rows += places.read(cuts[0], cuts[-1])

        def relate(span: tuple[int, int]) -> np.ndarray:
            begin, end = start + span[0], start + span[1]
            keys = runs.keys.read(begin, end)
            if rows is not None:
                contexts = keys >> self._bits
                keys += (rows.take(contexts) - contexts) << self._bits
                runs.keys.write(begin, keys)
                runs.suffixes.write(begin, rows.take(runs.suffixes.read(begin, end)))
            return keys[-span[0] % stride :: stride].copy()

        samples = parallel_map(relate, even_ranges(stop - start, _PIECE))
        return np.concatenate([np.zeros(0, np.int64), *samples])

    def _splitters(self, samples: np.ndarray, stride: int) -> np.ndarray:
        """`[ranks, parts + 1]`: the keys at which parts start. A rank has whole contexts, and so
        has a part unless one context would overfill it."""
        bits, size, contexts = self._bits, self._sizes.part, int(self._lower_starts[-1])
        if contexts << bits >= 2**63 - 1:
            raise ValueError(f"{contexts:,} n-grams of one order are too many for so many words")
        samples.sort()
        chosen = samples[:: max(size // stride, 1)]
        shared = np.flatnonzero(np.diff(chosen >> bits) == 0)
        # Contexts without successors weigh too, and `merge_counts` limits a part's range of keys.
        step = min(2 * size, 1 << 63 - bits - (8 * size).bit_length())
        shares = [0] * (ranks.world_size() + 1)
        if len(samples):
            shares[1:-1] = samples[word_starts(len(samples))[1:-1]] >> bits << bits
        shares[-1] = contexts << bits
        candidates = chosen >> bits << bits, np.arange(0, contexts, step) << bits
        keys = np.unique(np.concatenate([*candidates, chosen[shared], chosen[shared + 1]]))
        inner = [keys[(keys > low) & (keys < high)] for low, high in pairwise(shares)]
        table = np.array(shares[1:], np.int64)[:, None].repeat(max(map(len, inner)) + 2, 1)
        for row, low, own in zip(table, shares, inner, strict=False):
            row[0], row[1 : len(own) + 1] = low, own
        return table


def _cuts(keys: DiskVector, start: int, stop: int, splitters: np.ndarray) -> np.ndarray:
    """Where each splitter would stand in a run."""

    def smaller(span: tuple[int, int]) -> np.ndarray:
        return np.searchsorted(keys.read(start + span[0], start + span[1]), splitters)

    cuts = np.full(len(splitters), start)
    for counts in parallel_stream(smaller, even_ranges(stop - start, 4 * _PIECE)):
        cuts += counts
    return cuts
