"""Transitions packed for the matrix product, and that product in the sum and max semirings.

A panel is a vector's width of columns. It lists only the rows with an arc into one of them, so
one kernel serves dense, banded and sparse matrices at a cost that follows the number of arcs.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from seqprob.runtime import jit

from ..precision import log_floor
from .layout import aligned, kernel, padded
from .simd import (
    LANES,
    add_product,
    any_lane,
    gather_scores,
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
from .simd_math import exp

_ROWS_AT_ONCE = 32  # packed together, to read the matrix in whole cache lines


class Panels(NamedTuple):
    """M matrices of Q panels each. Panel q of matrix m is number m * Q + q."""

    sizes: np.ndarray  # [M, Q]: how many rows each lists
    sources: np.ndarray  # [M * Q, S]: those rows
    weights: np.ndarray  # [M * Q, S * LANES]: their scores less `shifts`, exponentiated for sums
    shifts: np.ndarray  # [M, P] float64: each column's best score
    floors: np.ndarray  # [M, P]: a product below this is imprecise, and is computed again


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
        )
    panels = Panels(
        np.zeros((count, across), np.int64),
        np.empty((count * across, states), np.int32),
        aligned(count * across, states * LANES, dtype),
        np.full((count, width), -np.inf),
        np.empty((count, width), dtype),
    )
    floor = log_floor(dtype.itemsize, best)
    _fill(transitions, best, transposed, floor if best else math.exp(floor), panels)
    return panels


@kernel
def _fill(transitions: np.ndarray, best: bool, transposed: bool, floor: float, out: Panels) -> None:
    sizes, sources, weights, shifts, floors = out
    states, width = transitions.shape[2], shifts.shape[1]
    for m in range(len(transitions)):
        matrix = m * states * states
        for i in range(states):
            for j in range(0, states, LANES):
                arcs = minimum(
                    load_scores(transitions, matrix + i * states + j, states - j), np.inf
                )
                store(shifts, m * width + j, maximum(arcs, load(shifts, m * width + j)))
        for j in range(0, states, LANES):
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
def _multiply(
    step: Any, plus: Any, zero: Any, panels: Panels, matrix: int, left: Any, rows: int, out: Any
) -> None:
    sizes, sources, weights = panels.sizes, panels.sources, panels.weights
    stride, across = left.shape[1], sizes.shape[1]
    for q in range(across):
        panel, size = matrix * across + q, sizes[matrix, q]
        listed, first, row = sources[panel], panel * weights.shape[1], 0
        while rows - row > 2:  # a part-filled tile reads and writes spare rows
            totals = (zero, zero, zero, zero, zero, zero, zero, zero)
            for k in range(size):
                at, right = row * stride + listed[k], load(weights, first + k * LANES)
                totals = accumulate(step, totals, left, at, stride, right)
            for total in totals:
                store(out, row * stride + q * LANES, total)
                row += 1
        while row < rows:
            a, b, c, d, at = zero, zero, zero, zero, row * stride
            for k in range(0, size - 3, 4):
                weight = first + k * LANES
                a = step(a, load_one(left, at + listed[k]), load(weights, weight))
                b = step(b, load_one(left, at + listed[k + 1]), load(weights, weight + LANES))
                c = step(c, load_one(left, at + listed[k + 2]), load(weights, weight + 2 * LANES))
                d = step(d, load_one(left, at + listed[k + 3]), load(weights, weight + 3 * LANES))
            for k in range(size - size % 4, size):
                a = step(a, load_one(left, at + listed[k]), load(weights, first + k * LANES))
            store(out, at + q * LANES, plus(plus(a, b), plus(c, d)))
            row += 1


@kernel
def sum_product(panels: Panels, matrix: int, left: np.ndarray, rows: int, out: np.ndarray) -> None:
    """`out[:rows] = left[:rows] @ matrix`. Both arrays have `TILE` rows to spare."""
    _multiply(add_product, operator.add, like(left, 0.0), panels, matrix, left, rows, out)


@kernel
def max_product(panels: Panels, matrix: int, left: np.ndarray, rows: int, out: np.ndarray) -> None:
    """`sum_product` with max for + and + for *."""
    _multiply(max_sum, maximum, like(left, -np.inf), panels, matrix, left, rows, out)
