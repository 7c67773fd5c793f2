"""Putting the finished parts of all ranks together, in files that become the model's tables."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch

from seqprob.ops.trie import BackoffTables, Column, Trie
from seqprob.runtime import ranks
from seqprob.runtime.scratch import Scratch
from seqprob.runtime.threads import even_ranges

_PIECE = 1 << 18


class Finished(NamedTuple):
    """Consecutive n-grams of one order, and consecutive contexts of that order."""

    words: np.ndarray
    """Of the listed n-grams."""
    log_probs: np.ndarray
    """Likewise."""
    listed: np.ndarray
    """For every n-gram, whether it is listed. Empty for an order without a cutoff."""
    fanouts: np.ndarray
    """For every context, how many listed n-grams extend it."""
    backoffs: np.ndarray
    """For every context."""


_TYPES = np.int32, np.float32, np.bool_, np.int32, np.float32


class Assembly:
    """The tables, one order after another.

    Args:
        log_probs: Of the unigrams.
        scratch: For the files.
        everywhere: Whether all ranks get the tables, or only the first.
    """

    def __init__(self, log_probs: np.ndarray, scratch: Scratch, everywhere: bool) -> None:
        self._scratch, self._everywhere, self._order = scratch, everywhere, 1
        self._words, self._first = scratch.vector(np.int32), scratch.vector(np.int32)
        self._log_probs, self._backoffs = scratch.vector(np.float32), scratch.vector(np.float32)
        self._listed = scratch.vector(np.bool_)
        self._words.append(np.arange(len(log_probs)))
        self._log_probs.append(log_probs)
        self._first.append(np.array([len(log_probs)]))
        self._end = len(log_probs)

    def add_order(self, parts: Iterable[Finished]) -> None:
        """All ranks call this together, each with its own parts in order."""
        listed_contexts, self._listed = self._listed, self._scratch.vector(np.bool_)
        done = 0

        def add(part: Finished) -> None:
            nonlocal done
            self._words.append(part.words)
            self._log_probs.append(part.log_probs)
            self._listed.append(part.listed)
            fanouts, backoffs = part.fanouts, part.backoffs
            if len(listed_contexts):
                kept = listed_contexts.read(done, done := done + len(fanouts))
                fanouts, backoffs = fanouts[kept], backoffs[kept]
            self._first.append(fanouts.cumsum(dtype=np.int32) + np.int32(self._end))
            self._backoffs.append(backoffs)
            self._end += int(fanouts.sum())

        if ranks.world_size() == 1:
            for part in parts:
                add(part)
        else:
            self._in_turn(parts, add)
        listed_contexts.close()
        self._order += 1

    def _in_turn(self, parts: Iterable[Finished], add: Callable[[Finished], None]) -> None:
        """The ranks finish their parts at the same time, and then send them one after another."""
        stored = list(map(self._scratch.vector, _TYPES))
        for part in parts:
            for vector, values in zip(stored, part, strict=True):
                vector.append(values)
        receivers = range(ranks.world_size() if self._everywhere else 1)
        for sender, longest in enumerate(ranks.gather(max(map(len, stored)))):
            for span in even_ranges(longest, _PIECE):
                received = []
                for vector in stored:
                    own = len(vector) if sender == ranks.rank() else 0
                    piece = torch.from_numpy(vector.read(*(min(at, own) for at in span)))
                    sent = [
                        piece if r in receivers else piece[:0] for r in range(ranks.world_size())
                    ]
                    received.append(ranks.exchange(sent)[sender].numpy())
                if ranks.rank() in receivers:
                    add(Finished(*received))
        for vector in stored:
            vector.close()

    def tables(self) -> BackoffTables | None:
        """Mapped from their files. None on a rank that was not to get them."""
        if not (self._everywhere or ranks.is_first()):
            return None
        trie = Trie(self._order, self._words.mapped(), self._first.mapped())
        return BackoffTables(
            trie, Column(self._log_probs.mapped()), Column(self._backoffs.mapped())
        )
