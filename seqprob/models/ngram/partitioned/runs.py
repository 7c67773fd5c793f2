"""Stretches of the text, each counted in memory and stored as a sorted run for every order."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from seqprob.models.ngram.partitioned.plan import Sizes
from seqprob.models.ngram.partitioned.text import Text
from seqprob.ops import trie as trie_ops
from seqprob.ops.segments import owners
from seqprob.runtime import ranks
from seqprob.runtime.progress import progress
from seqprob.runtime.scratch import DiskVector, Scratch
from seqprob.runtime.threads import parallel_map

NARROW_TOKENS = 2**31 - 1
"""Up to so many tokens, every count and every order's rows fit in int32."""


def word_bits(words: int) -> int:
    """An n-gram's key is `its context's row << word_bits | its last word`."""
    return (words - 1).bit_length()


@dataclass
class Runs:
    """One rank's runs of one order, end to end. A run's rows count from its own start.

    Attributes:
        keys: Ascending within a run.
        counts: 0 for an n-gram that is counted in another run, or that is in no sentence.
        suffixes: The row, one order down, of each n-gram without its first word.
        bounds: Where each run starts, and the last ends.
    """

    keys: DiskVector
    counts: DiskVector
    suffixes: DiskVector
    bounds: list[int] = field(default_factory=lambda: [0])

    @property
    def vectors(self) -> tuple[DiskVector, ...]:
        return self.keys, self.counts, self.suffixes


def count_runs(
    text: Text, order: int, sizes: Sizes, scratch: Scratch, device: torch.device
) -> tuple[np.ndarray, list[Runs]]:
    """The whole text's unigram counts, and this rank's runs for each order from 2 up."""
    whole = np.int32 if text.length <= NARROW_TOKENS else np.int64
    levels = [
        Runs(scratch.vector(np.int64), scratch.vector(whole), scratch.vector(whole))
        for _ in range(1, order)
    ]
    unigrams = torch.zeros(len(text.vocabulary), dtype=torch.int64)
    count = -(-text.length // (sizes.run * ranks.world_size())) * ranks.world_size()
    stretches = pairwise(text.length * i // count for i in range(count + 1))
    with progress("Counting", count // ranks.world_size()) as advance:
        for start, stop in ranks.share(stretches):
            unigrams += _count_run(text, start, stop, levels, device)
            advance(1)
    return ranks.add_up(unigrams).numpy().astype(whole), levels


def _count_run(
    text: Text, start: int, stop: int, levels: list[Runs], device: torch.device
) -> Tensor:
    """Store the n-grams that start in a stretch, which may end anywhere. Returns its unigrams."""
    size, eos = len(text.vocabulary), text.vocabulary.eos_id
    ids = np.append(text.read(start, stop + len(levels)), np.int32(eos))
    stream = torch.from_numpy(ids).to(device)
    trie, counts = trie_ops.count(stream, size, len(levels) + 1, eos)
    # What starts beyond the stretch is not its own. The rows stay, as others have them as suffixes.
    rows = beyond = stream[stop - start :].clone()
    del ids, stream
    for length in range(1, trie.order + 1):
        if length > 1:
            rows = trie_ops.find(trie, rows[:-1], beyond[length - 1 :])
        counts.index_add_(0, rows[rows >= 0], torch.ones_like(rows[rows >= 0]), alpha=-1)
    suffixes = trie_ops.suffix_rows(trie)
    for order, runs in enumerate(levels, 2):
        _store(runs, trie, order, counts, suffixes)
    return counts[:size].cpu()


def _store(runs: Runs, trie: trie_ops.Trie, order: int, counts: Tensor, suffixes: Tensor) -> None:
    lower_start, start, stop = trie.starts[order - 2 : order + 1]
    for vector in runs.vectors:
        vector.reserve(stop - start)
    shift = runs.bounds[-1] - start
    runs.bounds.append(stop + shift)

    def store(contexts: slice) -> None:
        rows, fanouts = trie.successors(contexts)
        keys = owners(fanouts).cpu().numpy()
        keys += contexts.start - lower_start
        keys <<= word_bits(trie.size)
        keys |= trie.words[rows].cpu().numpy()
        runs.keys.write(rows.start + shift, keys)
        runs.counts.write(rows.start + shift, counts[rows].cpu().numpy())
        runs.suffixes.write(rows.start + shift, suffixes[rows].cpu().numpy() - lower_start)

    parallel_map(store, trie.context_chunks(order), trie.device)
