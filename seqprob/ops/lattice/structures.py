"""Lattices and their transitions. All scores are logs, and `-inf` means impossible."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from seqprob.ops.segments import offsets_of, owners, ranges
from seqprob.runtime import memory

MAX_ENTRIES = 2**31 - 1


def _check_vector(name: str, vector: Tensor, dtype: torch.dtype, size: int | None = None) -> None:
    if not isinstance(vector, Tensor) or vector.ndim != 1 or vector.dtype != dtype:
        raise ValueError(f"{name} must be a vector of {dtype}")
    if size is not None and len(vector) != size:
        raise ValueError(f"{name} must have {size} entries, not {len(vector)}")


def check_scores(name: str, scores: Tensor, size: int | None = None) -> None:
    """Raise `ValueError` unless this is a float32 vector without NaN or `+inf`."""
    _check_vector(name, scores, torch.float32, size)
    if len(scores) and not scores.max() < math.inf:
        raise ValueError(f"{name} must not hold NaN or +inf")


def check_indices(name: str, indices: Tensor, limit: int, size: int | None = None) -> int:
    """Raise `ValueError` unless this is an int32 vector in `range(limit)`. Returns its maximum."""
    _check_vector(name, indices, torch.int32, size)
    if not len(indices):
        return 0
    low, high = map(int, indices.aminmax())
    if low < 0 or high >= limit:
        raise ValueError(f"{name} must be from 0 to {limit - 1}, not {low if low < 0 else high}")
    return high


def _check_offsets(name: str, offsets: Tensor, total: int, least: int) -> None:
    _check_vector(name, offsets, torch.int64)
    ends_fit = len(offsets) and offsets[0] == 0 and offsets[-1] == total
    if not ends_fit or offsets.min() < 0 or (offsets.diff() < least).any():
        raise ValueError(f"{name} must rise from 0 to {total} in steps of {least} or more")


class Candidates(NamedTuple):
    """R lists of scored states, C entries in all. Tokens share them: a list for each word."""

    first: Tensor
    """`[R + 1]`, int64: list r is the entries `first[r]:first[r + 1]`, at least one."""
    states: Tensor
    """`[C]`, int32."""
    scores: Tensor
    """`[C]`, float32."""

    @classmethod
    def from_dense(cls, scores: Tensor) -> "Candidates":
        """The entries of `scores[R, S]` that are above `-inf`."""
        possible = scores != -math.inf
        possible[:, 0] |= ~possible.any(1)
        lists, states = possible.nonzero().T
        return cls(offsets_of(possible.sum(1)), states.int(), scores[lists, states].float())

    def sizes(self, rows: Tensor) -> Tensor:
        """The lengths of the lists `rows[N]`."""
        return self.first.diff().index_select(0, rows)

    def select(self, rows: Tensor) -> "Candidates":
        """The lists `rows[N]`, in that order."""
        starts = self.first.index_select(0, rows)
        sizes = self.first.index_select(0, rows + 1) - starts
        entries = ranges(starts, sizes)
        states, scores = (part.index_select(0, entries) for part in self[1:])
        return Candidates(offsets_of(sizes), states, scores)

    def then(self, other: "Candidates") -> "Candidates":
        """These lists, followed by the other's."""
        first = torch.cat([self.first[:-1], other.first + len(self.states)])
        return Candidates(first, *map(torch.cat, zip(self[1:], other[1:], strict=True)))

    def owners(self) -> Tensor:
        """`[C]`: the list that each entry is in."""
        return owners(self.first.diff())

    def padded(self, rows: Tensor, width: int) -> tuple[Tensor, Tensor]:
        """The states and scores `[N, width]` of the lists `rows[N]`, filled out with `-inf`."""
        entries = self.first[rows, None] + torch.arange(width, device=rows.device)
        last = self.first[rows + 1, None] - 1
        inside = entries.minimum(last)
        return self.states[inside], self.scores[inside].masked_fill(entries > last, -math.inf)

    def check(self, states: int, lists: int | None = None) -> None:
        """Raise `ValueError` unless kernels can read these lists of states safely."""
        check_indices("the candidates' states", self.states, states)
        check_scores("the candidates' scores", self.scores, len(self.states))
        _check_offsets("the candidates' offsets", self.first, len(self.states), 1)
        if lists is not None and len(self.first) != lists + 1:
            raise ValueError(f"there must be {lists} lists of candidates")


class Transitions(NamedTuple):
    """The score of state c after a and b, without a cube of all states:

        table[contexts[pair(a, b)] + columns[c]] + pair_scores[pair(b, c)]

    where pair(a, b) = starts[a] + slots[b]. Pairs that predict alike share a row of the table, and
    states a column. The arrays are flat, so that a pair which no lattice holds needs no room.
    """

    starts: Tensor
    """`[S]`, int32."""
    slots: Tensor
    """`[S]`, int32."""
    columns: Tensor
    """`[S]`, int32."""
    contexts: Tensor
    """`[P]`, int32: where each pair's row starts in `table`."""
    pair_scores: Tensor
    """`[P]`, float32."""
    table: Tensor
    """`[A]`, float32."""

    @classmethod
    def from_rows(
        cls,
        table: Tensor,
        rows: Tensor,
        columns: Tensor | None = None,
        pair_scores: Tensor | None = None,
    ) -> "Transitions":
        """The score `table[rows[a, b], columns[c]] + pair_scores[b, c]`.

        Args:
            table: `[R, T]`.
            rows: `[S, S]`, integers.
            columns: `[S]`, integers; by default each state has its own.
            pair_scores: `[S, S]`; zeros by default.
        """
        if table.ndim != 2 or rows.ndim != 2 or rows.shape[0] != rows.shape[1]:
            raise ValueError("table must have the shape [R, T], and rows [S, S]")
        if max(table.numel(), rows.numel()) > MAX_ENTRIES:
            raise ValueError(f"table and rows may have at most {MAX_ENTRIES:,} entries each")
        states = torch.arange(len(rows), dtype=torch.int32, device=rows.device)
        columns = states.clone() if columns is None else columns.to(torch.int32, copy=True)
        check_indices("columns", columns, table.shape[1], len(states))
        check_indices("rows", rows.int().flatten(), len(table))
        pair_scores = torch.zeros_like(rows) if pair_scores is None else pair_scores
        flat = (rows.int() * table.shape[1], pair_scores.detach().float(), table.detach().float())
        copies = (memory.concatenate([part.flatten()]) for part in flat)  # on huge pages
        return cls(states * len(rows), states, columns, *copies)

    def score(self, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        """The scores of c after a and b, for states that broadcast together."""
        rows = self.contexts[self.starts[a] + self.slots[b]]
        wide = torch.float32 if rows.is_mps else torch.float64
        pair_scores = self.pair_scores[self.starts[b] + self.slots[c]]
        return self.table[rows + self.columns[c]].to(wide) + pair_scores

    def check(self) -> None:
        """Raise `ValueError` unless kernels can look up any three states safely."""
        check_scores("the transitions' table", self.table)
        check_scores("pair_scores", self.pair_scores)
        pairs, entries = len(self.pair_scores), min(len(self.table), MAX_ENTRIES)
        last_start = check_indices("starts", self.starts, min(pairs, MAX_ENTRIES))
        check_indices("slots", self.slots, min(pairs, MAX_ENTRIES) - last_start, len(self.starts))
        last_row = check_indices("contexts", self.contexts, entries, pairs)
        check_indices("columns", self.columns, entries - last_row, len(self.starts))


class Lattice(NamedTuple):
    """B sentences of N tokens in all, each token with a list of candidate states.

    A path is a sentence's opening state twice, a candidate for each token, and the closing state.
    Its score is that of its candidates and of the transitions into them and into the closing.
    """

    candidates: Candidates
    rows: Tensor
    """`[N]`, int32: each token's list in `candidates`."""
    offsets: Tensor
    """`[B + 1]`, int64: sentence i is the tokens `offsets[i]:offsets[i + 1]`."""
    openings: Tensor
    """`[B]`, int32."""
    closing: int

    def check(self, states: int) -> None:
        """Raise `ValueError` unless kernels can read this lattice over `states` states safely."""
        self.candidates.check(states)
        check_indices("rows", self.rows, len(self.candidates.first) - 1)
        _check_offsets("offsets", self.offsets, len(self.rows), 0)
        check_indices("openings", self.openings, states, len(self.offsets) - 1)
        if not isinstance(self.closing, int) or not 0 <= self.closing < states:
            raise ValueError(f"closing must be from 0 to {states - 1}, not {self.closing!r}")
