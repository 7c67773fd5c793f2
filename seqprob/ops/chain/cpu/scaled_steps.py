"""The inner steps of the scaled forward recursion. Each returns False if it was imprecise."""

import math
from typing import Any

import numpy as np

from seqprob.ops.chain.cpu.layout import (
    KEEP_ALL,
    KEEP_NOTHING,
    Batch,
    Chart,
    emissions_at,
    kernel,
    pasted,
    row_of,
)
from seqprob.ops.chain.cpu.panels import Panels
from seqprob.ops.chain.cpu.simd import (
    LANES,
    add_product,
    any_lane,
    entry,
    lane_max,
    lane_sum,
    like,
    load,
    load_scores,
    max_sum,
    maximum,
    minimum,
    spread,
    store,
    where,
)
from seqprob.ops.chain.cpu.simd_math import exp
from seqprob.runtime import jit
from seqprob.runtime.intrinsics import prefetch

# A sequence's row of `carry`. Its true scores are OFFSET + log(factors / SCALE), or in the max
# semiring OFFSET + factors. MASS is the sum or maximum of the factors.
OFFSET, SCALE, MASS, _TOP, CARRIED = range(5)

_STEPS_AHEAD = 4  # of emissions to prefetch: a group reads more streams than the hardware follows


@jit.inline
def _rescaled(offset: float, scale: float) -> tuple[float, float]:
    """The same scores, with the scale well within range. A log at every step would be slow."""
    if 1e-30 < scale < 1e30:
        return offset, scale
    return offset - math.log(scale), 1.0


@pasted
def advance(
    batch: Batch,
    panels: Panels,
    members: np.ndarray,
    rows: Any,
    step: int,
    best: bool,
    chart: Chart,
    carry: np.ndarray,
) -> bool:
    """Turn a group's products into its next factors.

    `rows` is the group's place in `members`, its size, and its first rows of the products, the
    factors and the scores. Short loops let the processor overlap the work of several sequences.
    """
    emissions, symbols, starts, lengths, _, _, _ = batch
    _, scores, factors, products = chart
    first, count, before, here, slot = rows
    states, stride = emissions.shape[1], scores.shape[1]
    matrix, zero = row_of(panels.sizes, entry(members, first)), like(factors, 0.0)
    columns, margins, fine = matrix * panels.floors.shape[1], zero, True
    for row in range(count):
        sequence = entry(members, first + row)
        at = emissions_at(symbols, entry(starts, sequence) + step, states)
        ahead = step + _STEPS_AHEAD
        if ahead >= entry(lengths, sequence):  # then the next group's first steps
            ahead -= entry(lengths, sequence)
            sequence = entry(members, min(first + count + row, len(members) - 1))
            ahead = min(ahead, entry(lengths, sequence) - 1)
        coming, tops = emissions_at(symbols, entry(starts, sequence) + ahead, states), zero - np.inf
        for j in range(0, states, LANES):
            prefetch(emissions, coming + j)
            emission = minimum(load_scores(emissions, at + j, states - j), np.inf)
            margin = load(products, (before + row) * stride + j) - load(panels.floors, columns + j)
            margins = minimum(where(emission > -np.inf, margin, 0.0), margins)
            tops = maximum(emission, tops)
            store(factors, (here + row) * stride + j, emission)
        carry[row, _TOP] = lane_max(tops)
    if best:
        for row in range(count):
            top, old = like(zero, carry[row, _TOP]), like(zero, carry[row, MASS])
            at, masses = (here + row) * stride, zero - np.inf
            for j in range(0, states, LANES):
                relative = load(factors, at + j) - top + load(panels.lags, columns + j)
                factor = load(products, (before + row) * stride + j) - old + relative
                masses = maximum(factor, masses)
                store(scores, (slot + row) * stride + j, factor)
                store(factors, at + j, factor)
            carry[row, OFFSET] += carry[row, MASS]
            carry[row, MASS] = lane_max(masses)
    else:
        for row in range(count):
            top, at = like(zero, carry[row, _TOP]), (here + row) * stride
            for j in range(0, states, LANES):
                store(
                    factors,
                    at + j,
                    exp(load(factors, at + j) - top + load(panels.lags, columns + j)),
                )
        for row in range(count):
            inverse = factors.dtype.type(1) / factors.dtype.type(carry[row, MASS])
            at, masses = (here + row) * stride, zero
            for j in range(0, states, LANES):
                factor = (
                    load(products, (before + row) * stride + j) * inverse * load(factors, at + j)
                )
                masses = masses + factor
                store(factors, at + j, factor)
            carry[row, MASS] = lane_sum(masses)
            carry[row, OFFSET], carry[row, SCALE] = _rescaled(
                carry[row, OFFSET], carry[row, SCALE] * inverse
            )
    for row in range(count):
        carry[row, OFFSET] += carry[row, _TOP] + panels.peaks[matrix]
        fine &= (abs(carry[row, OFFSET]) < np.inf) & (carry[row, MASS] > panels.floor)
    return fine and not any_lane(margins < 0)


@kernel
def run_narrow(
    batch: Batch,
    panels: Panels,
    sequence: int,
    best: bool,
    keep: int,
    chart: Chart,
    slot: int,
    carry: np.ndarray,
) -> bool:
    """Take a sequence from its first factors to its last products, if its states fit one vector.

    They then stay in a register. `slot` is the chart's row for the second step.
    """
    emissions, symbols, starts, lengths, _, _, _ = batch
    slots, scores, factors, products = chart
    states, matrix = emissions.shape[1], row_of(panels.sizes, sequence)
    first, last = matrix * states, matrix * states + panels.sizes[matrix, 0]
    floors, lags = load(panels.floors, matrix * LANES), load(panels.lags, matrix * LANES)
    here, zero, peak = slot - 1 if keep == KEEP_ALL else 0, like(factors, 0.0), panels.peaks[matrix]
    factor, mass = load(factors, here * LANES), factors.dtype.type(carry[0, MASS])
    offset, scale, margins, least = carry[0, OFFSET], 1.0, zero, mass
    end = starts[sequence] + lengths[sequence] - 1
    for position in range(starts[sequence] + 1, end + 1):
        product = zero - np.inf if best else zero
        for k in range(first, last):
            source, arcs = spread(factor, entry(panels.sources, k)), load(panels.weights, k * LANES)
            product = max_sum(product, source, arcs) if best else add_product(product, source, arcs)
        store(products, here * LANES, product)
        if position == end:
            break
        emission = minimum(
            load_scores(emissions, emissions_at(symbols, position, states), states), np.inf
        )
        margins, top = (
            minimum(where(emission > -np.inf, product - floors, 0.0), margins),
            lane_max(emission),
        )
        offset += top + peak
        if best:
            factor, offset = product - mass + (emission - top + lags), offset + mass
            mass = lane_max(factor)
            store(scores, slot * LANES, factor)
        else:
            inverse = factors.dtype.type(1) / mass
            factor = product * inverse * exp(emission - top + lags)
            mass = lane_sum(factor)
            offset, scale = _rescaled(offset, scale * inverse)
        least = min(least, mass)
        if keep != KEEP_NOTHING:
            slots[position], slot = slot, slot + 1
        if keep == KEEP_ALL:
            here += 1
            store(factors, here * LANES, factor)
    carry[0, OFFSET], carry[0, SCALE] = offset, scale
    return abs(offset) < np.inf and least > panels.floor and not any_lane(margins < 0)
