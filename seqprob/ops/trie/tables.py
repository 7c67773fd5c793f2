"""The trie, and the numbers that a back-off model keeps beside it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from seqprob.ops.segments import offsets_of, owners
from seqprob.runtime import memory
from seqprob.runtime.threads import weighted_ranges

MAX_ROWS = 2**31 - 2
MAX_ORDER = 64

UNSEEN = -1
"""In place of a row: the trie lacks this n-gram."""
TOO_LONG = -2
"""In place of a row: the text so far is shorter than this context."""

# Torch runs an operation on fewer than 32,768 elements on one thread, and it stays in the cache.
CPU_CHUNK = 30_000
_GPU_CHUNK = 1 << 24


def check_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(
            f"a model lists at most {MAX_ROWS:,} n-grams, and this one has {rows:,} or more; "
            "use cutoffs or a lower order"
        )


@dataclass(frozen=True, eq=False)
class Trie:
    """R n-grams, one a row, sorted by length and then by their words from left to right.

    Row w is the unigram of word w. A context's successors lie side by side.

    Attributes:
        order: The greatest length.
        words: `[R]`, int32: each n-gram's last word.
        first: `[C + 1]`, int32, for the C rows shorter than `order`: the n-grams that extend row r
            by one word are the rows `first[r]:first[r + 1]`.
    """

    order: int
    words: Tensor
    first: Tensor

    @classmethod
    def from_levels(cls, words: Sequence[Tensor], fanouts: Sequence[Tensor]) -> Self:
        """From each order's last words, and each lower order's numbers of successors."""
        check_rows(sum(map(len, words)))
        first = memory.concatenate([words[0].new_tensor([len(words[0])]), *fanouts])
        return cls(len(words), memory.concatenate(words), first.cumsum_(0))

    @cached_property
    def starts(self) -> list[int]:
        """The n-grams of length n are the rows `starts[n - 1]:starts[n]`."""
        starts = [0]
        for _ in range(self.order):
            starts.append(int(self.first[starts[-1]]))
        return starts

    @property
    def device(self) -> torch.device:
        return self.words.device

    @property
    def size(self) -> int:
        """The number of words."""
        return self.starts[1]

    def __len__(self) -> int:
        return self.words.shape[0]

    def level(self, order: int) -> slice:
        return slice(self.starts[order - 1], self.starts[order])

    def successors(self, contexts: slice) -> tuple[slice, Tensor]:
        """The rows that extend a run of rows, and how many extend each."""
        first = self.first[contexts.start : contexts.stop + 1]
        return slice(int(first[0]), int(first[-1])), first.diff()

    def context_chunks(self, order: int) -> list[slice]:
        """The contexts of the n-grams of this order, in runs of a size that suits the device."""
        contexts = self.level(order - 1)
        first = self.first[contexts.start : contexts.stop + 1].cpu().numpy()
        spans = weighted_ranges(first, self._chunk)
        return [slice(contexts.start + begin, contexts.start + end) for begin, end in spans]

    def row_chunks(self, order: int) -> list[slice]:
        """The n-grams of this order, in runs of a size that suits the device."""
        level = self.level(order)
        starts = range(level.start, level.stop, self._chunk)
        return [slice(start, min(start + self._chunk, level.stop)) for start in starts]

    @property
    def _chunk(self) -> int:
        return CPU_CHUNK if self.words.is_cpu else _GPU_CHUNK

    def to(self, device: torch.device) -> "Trie":
        return Trie(self.order, self.words.to(device), self.first.to(device))

    def ngrams(self, rows: slice) -> Tensor:
        """`[rows, n]`: the words of a run of rows of one length."""
        words = self.words[rows, None]
        if rows.start < self.size or not len(words):
            return words
        ends = self.first.new_tensor([rows.start, rows.stop - 1])
        begin, last = (torch.searchsorted(self.first, ends, right=True) - 1).tolist()
        fanouts = self.first[begin : last + 2].clamp(rows.start, rows.stop).diff()
        contexts = self.ngrams(slice(begin, last + 1)).index_select(0, owners(fanouts))
        return torch.cat([contexts, words], 1)

    def truncated(self, order: int) -> "Trie":
        """The n-grams up to this length, in the same rows."""
        words, first = self.words[: self.starts[order]], self.first[: self.starts[order - 1] + 1]
        return Trie(order, words, first)

    def select(self, keep: Tensor) -> "Trie":
        """The rows marked in `keep[R]`: every unigram, and every kept row's context too."""
        first = offsets_of(keep).int()[self.first]
        kept_contexts = torch.nn.functional.pad(keep[: len(first) - 1], (0, 1), value=True)
        return Trie(self.order, self.words[keep], first[kept_contexts])

    def check(self, size: int) -> None:
        """Raise `ValueError` unless kernels can index this trie over `size` words safely."""
        if any(part.dtype != torch.int32 or part.ndim != 1 for part in (self.words, self.first)):
            raise ValueError("the trie's arrays must be int32 vectors")
        words, first = self.words.cpu().numpy(), self.first.cpu().numpy()
        if not len(first) or first[0] != size or first[-1] != len(words):
            raise ValueError("the trie does not fit its vocabulary")
        if (first[1:] < first[:-1]).any() or words.view(np.uint32).max() >= size:
            raise ValueError("the trie points outside itself")
        try:
            whole = self.starts[-2:] == [len(first) - 1, len(words)]
        except IndexError:
            whole = False
        if not whole:
            raise ValueError(f"the trie is not of order {self.order}")


class Column(NamedTuple):
    """A float32 for each row: as it is, or as a uint8 index into `codebook[order, 256]`."""

    data: Tensor
    codebook: Tensor | None = None

    def at(self, order: int, rows: Tensor | slice) -> Tensor:
        """The values of rows of this order."""
        if self.codebook is None:
            return self.data[rows]
        return self.codebook[order - 1][self.data[rows].int()]

    def check(self, name: str, rows: int, order: int) -> None:
        numbers, dtype = self.data, torch.float32
        if self.codebook is not None:
            numbers, dtype = self.codebook, torch.uint8
            if numbers.shape != (order, 256) or numbers.dtype != torch.float32:
                raise ValueError(f"the codebook of the {name} is malformed")
        if self.data.shape != (rows,) or self.data.dtype != dtype:
            raise ValueError(f"the {name} do not fit the trie")
        if numbers.numel() and not numbers.max() < math.inf:
            raise ValueError(f"the {name} hold NaN or infinity")


class BackoffTables(NamedTuple):
    """log P(w | h) is `log_probs` of hw if that is listed, else `backoffs` of h + log P(w | h'),
    where h' is h without its first word. A context that is not listed has the back-off 0."""

    trie: Trie
    log_probs: Column
    """`[R]`"""
    backoffs: Column
    """`[C]`, for the rows that can be contexts."""

    def decoded(self) -> "BackoffTables":
        """The same tables in float32."""
        if self.log_probs.codebook is None:
            return self
        columns = [
            Column(torch.cat([column.at(n, self.trie.level(n)) for n in self.orders()]))
            for column in (self.log_probs, self.backoffs)
        ]
        return BackoffTables(self.trie, *columns)

    def to(self, device: torch.device) -> "BackoffTables":
        columns = [
            Column(data.to(device), None if codebook is None else codebook.to(device))
            for data, codebook in (self.log_probs, self.backoffs)
        ]
        return BackoffTables(self.trie.to(device), *columns)

    def orders(self) -> range:
        return range(1, self.trie.order + 1)

    def select(self, keep: Tensor) -> "BackoffTables":
        """See `Trie.select`. The back-off weights stay as they are."""
        log_probs, backoffs = self.log_probs, self.backoffs
        return BackoffTables(
            self.trie.select(keep),
            log_probs._replace(data=log_probs.data[keep]),
            backoffs._replace(data=backoffs.data[keep[: len(backoffs.data)]]),
        )

    def check(self, size: int) -> None:
        """Raise `ValueError` unless these are safe and sound tables over `size` words."""
        self.trie.check(size)
        self.check_values()

    def check_values(self) -> None:
        self.log_probs.check("log-probabilities", len(self.trie), self.trie.order)
        self.backoffs.check("back-off weights", len(self.trie.first) - 1, self.trie.order)
        if (self.log_probs.codebook is None) != (self.backoffs.codebook is None):
            raise ValueError("only one of the two columns is quantised")
