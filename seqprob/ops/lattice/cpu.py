"""The lattice on the CPU: one sentence at a time, on a float64 chart.

A sentence of n tokens has n + 3 positions: its opening twice, its tokens, and its closing. The
chart has a cell for each pair of candidates at neighbouring positions.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy import uint64
from torch import Tensor

from seqprob.ops.lattice.structures import Lattice, Transitions
from seqprob.ops.segments import offsets_of
from seqprob.runtime.intrinsics import prefetch
from seqprob.runtime.jit import inline, kernel
from seqprob.runtime.threads import parallel_map, weighted_ranges

_TASK_TOKENS = 1 << 12
_CACHED_ENTRIES = 1 << 21
_START, _SLOT, _COLUMN, _STATE = range(4)


@kernel
def _unpack(lattice: Any, transitions: Any, sentence: int) -> Any:
    """A sentence's own nodes and their scores, and where each position's nodes and cells start.

    Indices are unsigned throughout, which spares Numba's wrap-around checks.
    """
    first, states, scores, rows, offsets, openings, closing = lattice
    starts, slots, columns = transitions[:3]
    begin, count = offsets[sentence], offsets[sentence + 1] - offsets[sentence] + 3
    at, cells = np.zeros(count + 1, uint64), np.zeros(count + 1, uint64)
    before = 0
    for t in range(count):
        size = 1
        if 2 <= t < count - 1:
            size = first[rows[begin + t - 2] + 1] - first[rows[begin + t - 2]]
        at[t + 1], cells[t + 1] = at[t] + uint64(size), cells[t] + uint64(before * size)
        before = size
    nodes, own = np.empty((at[count], 4), np.uint32), np.zeros(at[count], np.float32)
    for t in range(count):
        for node in range(at[t], at[t + 1]):
            state = openings[sentence] if t < 2 else closing
            if 2 <= t < count - 1:
                entry = uint64(first[rows[begin + t - 2]]) + node - at[t]
                state, own[node] = states[entry], scores[entry]
            nodes[node, _START], nodes[node, _SLOT] = starts[state], slots[state]
            nodes[node, _COLUMN], nodes[node, _STATE] = columns[state], state
    return nodes, own, at, cells


@inline
def _pair(nodes: np.ndarray, a: int, b: int) -> int:
    return nodes[a, _START] + nodes[b, _SLOT]


@inline
def _cell(at: np.ndarray, cells: np.ndarray, t: int, b: int, c: int) -> int:
    """The cell of node b at position t - 1 and node c at t. Those that share c lie together."""
    return cells[t] + (c - at[t]) * (at[t] - at[t - 1]) + b - at[t - 1]


@kernel
def _warm(nodes: np.ndarray, at: np.ndarray, transitions: Any) -> None:
    """Ask for all of a sentence's transitions at once, so that their cache misses overlap."""
    contexts, pair_scores, table = transitions[3:]
    for t in range(1, len(at) - 1):
        for b in range(at[t - 1], at[t]):
            for c in range(at[t], at[t + 1]):
                prefetch(contexts, _pair(nodes, b, c))
                prefetch(pair_scores, _pair(nodes, b, c))
    for t in range(2, len(at) - 1):
        for a in range(at[t - 2], at[t - 1]):
            for b in range(at[t - 1], at[t]):
                row = uint64(contexts[_pair(nodes, a, b)])
                for c in range(at[t], at[t + 1]):
                    prefetch(table, row + nodes[c, _COLUMN])


@kernel
def _chart(sentence: Any, transitions: Any, summing: bool) -> np.ndarray:
    """For each cell, the best or the summed score of the paths that end in it."""
    (nodes, own, at, cells), (contexts, pair_scores, table) = sentence, transitions[3:]
    chart, rows = np.zeros(cells[-1]), np.empty(len(nodes), uint64)
    if len(table) > _CACHED_ENTRIES:
        _warm(nodes, at, transitions)
    for t in range(2, len(at) - 1):
        first, second, third, end = at[t - 2], at[t - 1], at[t], at[t + 1]
        count, source = second - first, cells[t - 1]
        for b in range(second, third):
            for i in range(count):
                rows[i] = contexts[_pair(nodes, first + i, b)]
            target = cells[t] + b - second
            for c in range(third, end):
                column, best = nodes[c, _COLUMN], -np.inf
                for i in range(count):
                    score = chart[source + i] + table[rows[i] + column]
                    best = score if score > best else best
                if summing and count > 1 and best > -np.inf:
                    total = 0.0
                    for i in range(count):
                        total += np.exp(chart[source + i] + table[rows[i] + column] - best)
                    best += np.log(total)
                chart[target] = best + pair_scores[_pair(nodes, b, c)] + own[c]
                target += third - second
            source += count
    return chart


@kernel
def _log_sum(scores: np.ndarray) -> float:
    best, total = -np.inf, 0.0
    for score in scores:
        best = max(best, score)
    for score in scores:
        total += np.exp(score - best)
    return best + np.log(total) if best > -np.inf else best


@kernel
def _viterbi(
    lattice: Any, transitions: Any, begin: int, end: int, paths: np.ndarray, scores: np.ndarray
) -> None:
    offsets, contexts, table = lattice[4], transitions[3], transitions[5]
    for index in range(begin, end):
        sentence = nodes, _, at, cells = _unpack(lattice, transitions, index)
        chart, last = _chart(sentence, transitions, np.bool_(False)), len(at) - 2
        b, c, total = at[last - 1], at[last], -np.inf
        for node in range(at[last - 1], at[last]):
            if chart[_cell(at, cells, last, node, c)] > total:
                b, total = node, chart[_cell(at, cells, last, node, c)]
        scores[index] = total
        # No back-pointers: each choice is made again, from the chart.
        for t in range(last - 1, 1, -1):
            paths[offsets[index] + t - 2] = np.int32(nodes[b, _STATE]) if total > -np.inf else -1
            chosen, best = at[t - 1], -np.inf
            for a in range(at[t - 1], at[t]):
                arc = table[uint64(contexts[_pair(nodes, a, b)]) + nodes[c, _COLUMN]]
                score = chart[_cell(at, cells, t, a, b)] + arc
                if score > best:
                    chosen, best = a, score
            b, c = chosen, b


@kernel
def _forward(lattice: Any, transitions: Any, begin: int, end: int, gains: np.ndarray) -> None:
    for index in range(begin, end):
        sentence = _unpack(lattice, transitions, index)
        chart, cells, before = _chart(sentence, transitions, np.bool_(True)), sentence[3], 0.0
        for t in range(2, len(cells) - 1):
            total = _log_sum(chart[cells[t] : cells[t + 1]])
            gains[lattice[4][index] + index + t - 2] = total - before if total > -np.inf else total
            before = total


@kernel
def _marginals(
    lattice: Any, transitions: Any, begin: int, end: int, places: np.ndarray, out: np.ndarray
) -> None:
    """Each cell hands its probability back to the cells before it, in the shares they gave."""
    contexts, pair_scores, table = transitions[3:]
    for index in range(begin, end):
        sentence = nodes, own, at, cells = _unpack(lattice, transitions, index)
        chart, last = _chart(sentence, transitions, np.bool_(True)), len(at) - 2
        total, mass = _log_sum(chart[cells[last] : cells[last + 1]]), np.zeros(len(chart))
        for cell in range(cells[last], cells[last + 1]):
            mass[cell] = np.exp(chart[cell] - total) if total > -np.inf else 0
        for t in range(last, 2, -1):
            for b in range(at[t - 1], at[t]):
                through = 0.0
                for c in range(at[t], at[t + 1]):
                    cell = _cell(at, cells, t, b, c)
                    if mass[cell] > 0:
                        through += mass[cell]
                        given = chart[cell] - pair_scores[_pair(nodes, b, c)] - own[c]
                        for a in range(at[t - 2], at[t - 1]):
                            arc = table[uint64(contexts[_pair(nodes, a, b)]) + nodes[c, _COLUMN]]
                            source = _cell(at, cells, t - 1, a, b)
                            mass[source] += mass[cell] * np.exp(chart[source] + arc - given)
                out[places[lattice[4][index]] + np.int64(b) - 2] = through


@kernel
def _kbest(
    lattice: Any, transitions: Any, begin: int, end: int, paths: np.ndarray, scores: np.ndarray
) -> None:
    """Each cell merges the sorted lists of the cells before it (Huang and Chiang 2005)."""
    (contexts, pair_scores, table), k = transitions[3:], len(paths)
    for index in range(begin, end):
        nodes, own, at, cells = _unpack(lattice, transitions, index)
        last, heads = len(at) - 2, np.zeros(len(nodes), np.int64)
        chart = np.full((cells[-1], k + 1), -np.inf)
        back = np.empty((cells[-1], k, 2), np.uint32)
        chart[0, 0] = 0
        for t in range(2, last + 1):
            for b in range(at[t - 1], at[t]):
                for c in range(at[t], at[t + 1]):
                    heads[at[t - 2] : at[t - 1]] = 0
                    cell = _cell(at, cells, t, b, c)
                    for rank in range(k):
                        chosen, best = at[t - 2], -np.inf
                        for a in range(at[t - 2], at[t - 1]):
                            arc = table[uint64(contexts[_pair(nodes, a, b)]) + nodes[c, _COLUMN]]
                            score = chart[_cell(at, cells, t - 1, a, b), heads[a]] + arc
                            if score > best:
                                chosen, best = a, score
                        if best == -np.inf:
                            break
                        chart[cell, rank] = best + pair_scores[_pair(nodes, b, c)] + own[c]
                        back[cell, rank, 0], back[cell, rank, 1] = chosen, heads[chosen]
                        heads[chosen] += 1
        heads[:] = 0
        for path in range(k):
            b, c, best = at[last - 1], at[last], -np.inf
            for node in range(at[last - 1], at[last]):
                score = chart[_cell(at, cells, last, node, c), heads[node]]
                if score > best:
                    b, best = node, score
            if best == -np.inf:
                break
            scores[index, path], rank = best, heads[b]
            heads[b] += 1
            for t in range(last, 2, -1):
                paths[path, lattice[4][index] + t - 3] = nodes[b, _STATE]
                cell = _cell(at, cells, t, b, c)
                b, c, rank = back[cell, rank, 0], b, back[cell, rank, 1]


def _launch(run: Callable[..., None], lattice: Lattice, arcs: Transitions, *more: Tensor) -> None:
    tensors = (*lattice.candidates, lattice.rows, lattice.offsets, lattice.openings)
    arrays = (*(tensor.numpy() for tensor in tensors), lattice.closing)
    transitions, rest = (tuple(tensor.numpy() for tensor in part) for part in (arcs, more))
    spans = weighted_ranges(lattice.offsets.numpy(), _TASK_TOKENS)
    parallel_map(lambda span: run(arrays, transitions, *span, *rest), spans)


def viterbi(lattice: Lattice, transitions: Transitions) -> tuple[Tensor, Tensor]:
    paths = torch.empty_like(lattice.rows)
    scores = torch.empty_like(lattice.openings, dtype=torch.float64)
    _launch(_viterbi, lattice, transitions, paths, scores)
    return paths, scores


def kbest(lattice: Lattice, transitions: Transitions, k: int) -> tuple[Tensor, Tensor]:
    paths = lattice.rows.new_full((k, len(lattice.rows)), -1)
    scores = torch.full((len(lattice.openings), k), -np.inf, dtype=torch.float64)
    _launch(_kbest, lattice, transitions, paths, scores)
    return paths, scores


def forward(lattice: Lattice, transitions: Transitions) -> Tensor:
    gains = torch.empty(len(lattice.rows) + len(lattice.openings), dtype=torch.float64)
    _launch(_forward, lattice, transitions, gains)
    return gains


def marginals(lattice: Lattice, transitions: Transitions) -> Tensor:
    places = offsets_of(lattice.candidates.sizes(lattice.rows))
    out = torch.empty(int(places[-1]), dtype=torch.float32)
    _launch(_marginals, lattice, transitions, places, out)
    return out
