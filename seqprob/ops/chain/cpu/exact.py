"""The forward recursion on a float64 chart, for any input (Rabiner 1989, eqs. 20 and 33a)."""

import math

import numpy as np

from seqprob.ops.chain.cpu.layout import (
    KEEP_ALL,
    KEEP_NOTHING,
    Batch,
    Chart,
    emissions_at,
    kernel,
    matrix_at,
    row_of,
)
from seqprob.ops.chain.cpu.panels import Panels, max_product, sum_product
from seqprob.ops.chain.cpu.rows import exact_arrivals, total_with
from seqprob.ops.chain.cpu.simd import (
    LANES,
    any_lane,
    lane_max,
    lane_sum,
    like,
    load,
    load_scores,
    maximum,
    minimum,
    store,
    where,
)
from seqprob.ops.chain.cpu.simd_math import exp, flush_subnormals, log


@kernel
def exact_forward(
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
    sizes, sources, shifts, floors = panels.sizes, panels.sources, panels.shifts, panels.floors
    slots, scores, factors, products = chart
    states, stride, width = emissions.shape[1], scores.shape[1], shifts.shape[1]
    packed = transitions.shape[1] == 1
    mode = flush_subnormals(True)
    slot = before = np.int64(0)
    for first in range(0, len(members), group):
        active, step = min(group, len(members) - first), np.int64(0)
        matrix = row_of(sizes, members[first])
        while active:
            here, earlier = (slot, before) if keep == KEEP_ALL else (0, 0)
            for row in range(active):
                sequence = members[first + row]
                position, at = starts[sequence] + step, (slot + row) * stride
                emission = emissions_at(symbols, position, states)
                for j in range(0, states, LANES):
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
                max_product(panels, matrix, factors, here, active, products, here)
            else:
                sum_product(panels, matrix, factors, here, active, products, here)
    flush_subnormals(mode)
