"""The forward recursion, in the log and max semirings (Rabiner 1989, eqs. 20 and 33a)."""

import math
from typing import Any

import numpy as np

from seqprob.runtime import jit
from seqprob.runtime.intrinsics import prefetch

from .layout import Batch, Chart, kernel, matrix_at, row_of
from .panels import Panels, max_product, sum_product
from .simd import (
    LANES,
    any_lane,
    lane_max,
    lane_sum,
    like,
    load,
    load_one,
    load_scores,
    maximum,
    minimum,
    store,
    where,
)
from .simd_math import exp, flush_subnormals, log

KEEP_NOTHING, KEEP_SCORES, KEEP_ALL = range(3)

_STEPS_AHEAD = 3  # of emissions to prefetch: a group reads more streams than the hardware follows


@kernel
def exact_arrivals(
    scores: np.ndarray,
    at: int,
    transitions: np.ndarray,
    arcs: int,
    count: int,
    sources: Any,
    best: bool,
) -> tuple[Any, Any]:
    """A panel's log-sum-exp over `sources`, as its largest terms and the sums relative to them.

    `at` and `arcs` are the flat indices of the chart's row and of the panel's `count` columns.
    """
    states = transitions.shape[3]
    top, total = like(scores, -np.inf), like(transitions, 1.0 if best else 0.0)
    for k in range(len(sources)):
        arc = load_scores(transitions, arcs + sources[k] * states, count)
        top = maximum(load_one(scores, at + sources[k]) + minimum(arc, np.inf), top)
    if not best and any_lane(top > -np.inf):
        for k in range(len(sources)):
            arc = load_scores(transitions, arcs + sources[k] * states, count)
            total = total + exp(like(arc, load_one(scores, at + sources[k]) + arc - top))
    return top, total


@kernel
def total_with(scores: np.ndarray, at: int, final: np.ndarray, sequence: int, best: bool) -> float:
    """The log-sum-exp or max of a row of the chart plus a sequence's final scores."""
    states = final.shape[1]
    end, tops, total = row_of(final, sequence) * states, like(scores, -np.inf), like(final, 0.0)
    for j in range(0, states, LANES):
        score = load(scores, at + j) + load_scores(final, end + j, states - j)
        tops = maximum(minimum(score, np.inf), tops)
    top = lane_max(tops)
    if best or not math.isfinite(top):
        return top
    for j in range(0, states, LANES):
        score = load(scores, at + j) + load_scores(final, end + j, states - j)
        total = total + exp(like(total, score - top))
    return top + math.log(np.float64(lane_sum(total)))


@jit.inline
def _emissions_at(symbols: np.ndarray, position: int, states: int) -> int:
    return (symbols[position] if len(symbols) else position) * states


@kernel
def forward(
    batch: Batch,
    panels: Panels,
    members: np.ndarray,
    group: int,
    best: bool,
    keep: int,
    chart: Chart,
    totals: np.ndarray,
    prefixes: np.ndarray,
) -> None:
    """Fill `chart` and `totals[B]` for the sequences `members`, which come longest first.

    `group` sequences advance together. `prefixes[positions]`, unless empty, gets the log total
    of the paths that reach each position. NaN or +inf among the scores makes a total NaN.
    """
    emissions, symbols, starts, lengths, transitions, initial, final = batch
    sizes, sources, _, shifts, floors = panels
    slots, scores, factors, products = chart
    states, stride, width = emissions.shape[1], scores.shape[1], shifts.shape[1]
    packed = transitions.shape[1] == 1
    mode = flush_subnormals(True)
    slot = before = 0
    for first in range(0, len(members), group):
        active, step = min(group, len(members) - first), 0
        matrix = row_of(sizes, members[first])
        while active:
            here, earlier = (slot, before) if keep == KEEP_ALL else (0, 0)
            for row in range(active):
                sequence = members[first + row]
                position, at = starts[sequence] + step, (slot + row) * stride
                emission = _emissions_at(symbols, position, states)
                ahead = position + min(_STEPS_AHEAD, lengths[sequence] - 1 - step)
                coming = _emissions_at(symbols, ahead, states)
                for j in range(0, states, LANES):
                    prefetch(emissions, coming + j)
                    score = like(scores, load_scores(emissions, emission + j, states - j))
                    if step == 0:
                        start = row_of(initial, sequence) * states + j
                        arrival = like(scores, load_scores(initial, start, states - j))
                    else:
                        product = load(products, (earlier + row) * stride + j)
                        arrival = load(shifts, matrix * width + j) + (
                            product if best else log(product)
                        )
                        imprecise = product < load(floors, matrix * width + j)
                        if any_lane(imprecise) and any_lane(imprecise & (score > -np.inf)):
                            panel = (matrix * width + j) // LANES
                            top, total = exact_arrivals(
                                scores,
                                (before + row) * stride,
                                transitions,
                                matrix_at(transitions, sequence, step - 1) + j,
                                states - j,
                                sources[panel, : sizes[matrix, j // LANES]],
                                best,
                            )
                            arrival = where(imprecise, top + log(total), arrival)
                    store(scores, at + j, minimum(score + arrival, np.inf))  # NaN becomes +inf

            for row in range(active):
                sequence, at, tops = (
                    members[first + row],
                    (slot + row) * stride,
                    like(scores, -np.inf),
                )
                for j in range(0, states, LANES):
                    tops = maximum(load(scores, at + j), tops)
                peak, mass = lane_max(tops), like(factors, 0.0)
                totals[sequence] = peak + (totals[sequence] if step else 0.0)
                shift = peak if peak > -np.inf else 0.0
                for j in range(0, states, LANES):
                    score = load(scores, at + j) - shift
                    factor = like(factors, score) if best else exp(like(factors, score))
                    store(scores, at + j, score)
                    store(factors, (here + row) * stride + j, factor)
                    mass = mass + factor
                if keep != KEEP_NOTHING:
                    slots[starts[sequence] + step] = slot + row
                if len(prefixes):
                    relative = math.log(np.float64(lane_sum(mass)))
                    prefixes[starts[sequence] + step] = totals[sequence] + relative

            step += 1
            before, slot = slot, (group - slot if keep == KEEP_NOTHING else slot + active)
            while active and lengths[members[first + active - 1]] == step:
                active -= 1
                sequence = members[first + active]
                last = total_with(scores, (before + active) * stride, final, sequence, best)
                totals[sequence] = totals[sequence] + last if last < np.inf else np.nan
                if totals[sequence] == np.inf:
                    totals[sequence] = np.nan
            if not packed:
                products[here] = 0
            elif best:
                max_product(panels, matrix, factors[here:], active, products[here:])
            else:
                sum_product(panels, matrix, factors[here:], active, products[here:])
    flush_subnormals(mode)
