"""Stretches of the text, each counted in memory and stored as a sorted run for every order."""

import threading
from dataclasses import dataclass, field
from itertools import islice, pairwise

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

    def reserve(self, rows: int) -> int:
        """Add a run, and return where it starts."""
        for vector in self.vectors:
            vector.reserve(rows)
        self.bounds.append(len(self.keys))
        return self.bounds[-2]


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
    at_once = sizes.runs_at_once * ranks.world_size()
    count = -(-text.length // (sizes.run * at_once)) * at_once
    stretches = ranks.share(pairwise(text.length * i // count for i in range(count + 1)))
    eos, appending = np.int32(text.vocabulary.eos_id), threading.Lock()

    def count_run(stretch: tuple[np.ndarray, int]) -> Tensor:
        trie, counts = _count(
            torch.from_numpy(stretch[0]).to(device), stretch[1], order, len(unigrams)
        )
        suffixes = trie_ops.suffix_rows(trie)
        with appending:  # a run has the same number in every order
            starts = [
                runs.reserve(rows)
                for runs, rows in zip(levels, np.diff(trie.starts[1:]).tolist(), strict=True)
            ]
        for length, (runs, start) in enumerate(zip(levels, starts, strict=True), 2):
            _store(runs, start, trie, length, counts, suffixes)
        return counts[: trie.size].to("cpu", copy=True)

    with progress("Counting in parts", count // at_once) as advance:
        for _ in range(count // at_once):
            group = (
                (np.append(text.read(start, stop + order - 1), eos), stop - start)
                for start, stop in islice(stretches, sizes.runs_at_once)
            )
            for counts in parallel_map(count_run, group):
                unigrams += counts
            advance(1)
    return ranks.add_up(unigrams).numpy().astype(whole), levels


def _count(stream: Tensor, own: int, order: int, size: int) -> tuple[trie_ops.Trie, Tensor]:
    """The n-grams that start in the first `own` tokens. The last token is an added `</s>`."""
    trie, counts = trie_ops.count(stream, size, order, int(stream[-1]))
    # The rows of those that start later stay, since others have them as suffixes.
    rows = beyond = stream[own:]
    for length in range(1, trie.order + 1):
        if length > 1:
            rows = trie_ops.find(trie, rows[:-1], beyond[length - 1 :])
        counts.index_add_(0, rows[rows >= 0], torch.ones_like(rows[rows >= 0]), alpha=-1)
    return trie, counts


def _store(
    runs: Runs, start: int, trie: trie_ops.Trie, order: int, counts: Tensor, suffixes: Tensor
) -> None:
    lower_start, shift = trie.starts[order - 2], start - trie.starts[order - 1]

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
