"""Transitions packed for the matrix product, and that product in the sum and max semirings.

A panel is a vector's width of columns. It lists only the rows with an arc into one of them, so
one kernel serves dense, banded and sparse matrices at a cost that follows the number of arcs.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from seqprob.ops.chain.cpu.layout import TILE, aligned, kernel, padded, pasted
from seqprob.ops.chain.cpu.simd import (
    LANES,
    add_product,
    any_lane,
    entry,
    gather_scores,
    lane_max,
    like,
    load,
    load_one,
    load_scores,
    max_sum,
    maximum,
    minimum,
    store,
    where,
)
from seqprob.ops.chain.cpu.simd_math import exp
from seqprob.ops.chain.precision import log_floor
from seqprob.runtime import jit

_ROWS_AT_ONCE = 32  # packed together, to read the matrix in whole cache lines


class Panels(NamedTuple):
    """M matrices of Q panels each. Panel q of matrix m is number m * Q + q."""

    sizes: np.ndarray  # [M, Q]: how many rows each lists
    sources: np.ndarray  # [M * Q, S]: those rows
    weights: np.ndarray  # [M * Q, S * LANES]: their scores less `shifts`, exponentiated for sums
    shifts: np.ndarray  # [M, P] float64: each column's best score
    floors: np.ndarray  # [M, P]: a product below this is imprecise, and is computed again
    lags: np.ndarray  # [M, P]: `shifts` less their highest
    peaks: np.ndarray  # [M] float64: that highest
    floor: float  # `floors`, where a column has arcs


def pack(transitions: np.ndarray, best: bool, transposed: bool = False) -> Panels:
    """Pack `[M, K, S, S]` scores, for the max semiring if `best`."""
    count, steps, states, _ = transitions.shape
    width, dtype = padded(states), transitions.dtype
    across = width // LANES
    if steps != 1:  # packing a matrix for one step gains nothing: every product is "imprecise"
        return Panels(
            np.full((1, across), states),
            np.tile(np.arange(states, dtype=np.int32), (across, 1)),
            np.empty((0, 0), dtype),
            np.zeros((1, width)),
            np.full((1, width), np.inf, dtype),
            np.empty((0, 0), dtype),
            np.empty(0),
            math.inf,
        )
    floor = log_floor(dtype.itemsize, best)
    panels = Panels(
        np.zeros((count, across), np.int64),
        np.empty((count * across, states), np.int32),
        aligned((count * across, states * LANES), dtype),
        np.empty((count, width)),
        np.empty((count, width), dtype),
        np.empty((count, width), dtype),
        np.empty(count),
        floor if best else math.exp(floor),
    )
    _fill(transitions, best, transposed, panels)
    return panels


@kernel
def _fill(transitions: np.ndarray, best: bool, transposed: bool, out: Panels) -> None:
    sizes, sources, weights, shifts, floors, lags, peaks, floor = out
    states, width = transitions.shape[2], shifts.shape[1]
    for m in range(len(transitions)):
        matrix, tops = m * states * states, like(shifts, -np.inf)
        for j in range(0, states, LANES):
            store(shifts, m * width + j, tops)
        for i in range(states):
            for j in range(0, states, LANES):
                arcs = minimum(
                    load_scores(transitions, matrix + i * states + j, states - j), np.inf
                )
                store(shifts, m * width + j, maximum(arcs, load(shifts, m * width + j)))
        for j in range(0, states, LANES):
            tops = maximum(load(shifts, m * width + j), tops)
        peaks[m] = lane_max(tops)
        for j in range(0, states, LANES):
            store(lags, m * width + j, load(shifts, m * width + j) - peaks[m])
            reachable = load(shifts, m * width + j) > -np.inf
            store(floors, m * width + j, where(reachable, like(floors, floor), -np.inf))
        for first in range(0, states, _ROWS_AT_ONCE):
            for j in range(0, states, LANES):
                panel, size = (m * width + j) // LANES, sizes[m, j // LANES]
                for i in range(first, min(first + _ROWS_AT_ONCE, states)):
                    if transposed:
                        arcs = gather_scores(
                            transitions, matrix + j * states + i, states - j, states
                        )
                        shift = load_one(shifts, m * width + i)
                    else:
                        arcs = load_scores(transitions, matrix + i * states + j, states - j)
                        shift = load(shifts, m * width + j)
                    if any_lane(arcs > -np.inf):
                        arcs = maximum(arcs - like(arcs, shift), -np.inf)
                        store(weights, (panel * states + size) * LANES, arcs if best else exp(arcs))
                        sources[panel, size] = i
                        size += 1
                sizes[m, j // LANES] = size


@jit.inline
def accumulate(step: Any, totals: Any, left: np.ndarray, at: int, stride: int, right: Any) -> Any:
    """`step` on each of a tile's totals, with its element of `left` and the vector `right`."""
    return (
        step(totals[0], load_one(left, at), right),
        step(totals[1], load_one(left, at + stride), right),
        step(totals[2], load_one(left, at + 2 * stride), right),
        step(totals[3], load_one(left, at + 3 * stride), right),
        step(totals[4], load_one(left, at + 4 * stride), right),
        step(totals[5], load_one(left, at + 5 * stride), right),
        step(totals[6], load_one(left, at + 6 * stride), right),
        step(totals[7], load_one(left, at + 7 * stride), right),
    )


@jit.inline
def _multiply(step: Any, plus: Any, zero: Any, operands: Any) -> None:
    panels, matrix, left, begin, rows, out, out_begin = operands
    sizes, sources, weights = panels.sizes, panels.sources, panels.weights
    stride, across, states = left.shape[1], sizes.shape[1], sources.shape[1]
    for q in range(across):
        first = (matrix * across + q) * states
        last, row = first + entry(sizes, matrix * across + q), 0
        while rows - row > 2:  # a part-filled tile reads and writes spare rows
            totals, at = (zero, zero, zero, zero, zero, zero, zero, zero), (begin + row) * stride
            for k in range(first, last):
                totals = accumulate(
                    step, totals, left, at + entry(sources, k), stride, load(weights, k * LANES)
                )
            at = (out_begin + row) * stride + q * LANES
            for total in totals:
                store(out, at, total)
                at += stride
            row += TILE
        while row < rows:
            a, b, c, d, at, k = zero, zero, zero, zero, (begin + row) * stride, first
            while k + 4 <= last:
                a = step(a, load_one(left, at + entry(sources, k)), load(weights, k * LANES))
                b = step(
                    b, load_one(left, at + entry(sources, k + 1)), load(weights, (k + 1) * LANES)
                )
                c = step(
                    c, load_one(left, at + entry(sources, k + 2)), load(weights, (k + 2) * LANES)
                )
                d = step(
                    d, load_one(left, at + entry(sources, k + 3)), load(weights, (k + 3) * LANES)
                )
                k += 4
            total = plus(plus(a, b), plus(c, d))
            while k < last:
                total = step(
                    total, load_one(left, at + entry(sources, k)), load(weights, k * LANES)
                )
                k += 1
            store(out, (out_begin + row) * stride + q * LANES, total)
            row += 1


@pasted
def sum_product(
    panels: Panels, matrix: int, left: Any, begin: int, rows: int, out: Any, out_begin: int
) -> None:
    """`out[out_begin:][:rows] = left[begin:][:rows] @ matrix`. Both have `TILE` rows to spare."""
    operands = panels, matrix, left, begin, rows, out, out_begin
    _multiply(add_product, operator.add, like(left, 0.0), operands)


@pasted
def max_product(
    panels: Panels, matrix: int, left: Any, begin: int, rows: int, out: Any, out_begin: int
) -> None:
    """`sum_product` with max for + and + for *."""
    operands = panels, matrix, left, begin, rows, out, out_begin
    _multiply(max_sum, maximum, like(left, -np.inf), operands)
