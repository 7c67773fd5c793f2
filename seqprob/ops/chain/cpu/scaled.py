"""The forward recursion wholly in the inputs' precision (Rabiner 1989, section V.A).

A step takes no log and keeps no float64 row, so it costs half of one in `exact`. The price is that
it cannot mend an imprecise product. It notices one, and gives up.
"""

import math

import numpy as np

from seqprob.ops.chain.cpu.layout import (
    KEEP_ALL,
    KEEP_NOTHING,
    Batch,
    Chart,
    emissions_at,
    kernel,
    row_of,
)
from seqprob.ops.chain.cpu.panels import Panels, max_product, sum_product
from seqprob.ops.chain.cpu.rows import total_with
from seqprob.ops.chain.cpu.scaled_steps import MASS, OFFSET, SCALE, advance, run_narrow
from seqprob.ops.chain.cpu.simd import (
    LANES,
    any_lane,
    entry,
    lane_max,
    lane_sum,
    like,
    load,
    load_scores,
    maximum,
    minimum,
    store,
)
from seqprob.ops.chain.cpu.simd_math import exp, flush_subnormals, log


@kernel
def _restart(
    chart: Chart, states: int, here: int, slot: int, best: bool, carry: np.ndarray, offset: float
) -> bool:
    """Make a row's factors from its exact scores, as a sequence's first and last steps do."""
    _, scores, factors, _ = chart
    stride, tops, masses = scores.shape[1], like(scores, -np.inf), like(factors, 0.0)
    for j in range(0, states, LANES):
        tops = maximum(minimum(load(scores, slot * stride + j), np.inf), tops)
    top = lane_max(tops)
    for j in range(0, states, LANES):
        score = load(scores, slot * stride + j) - top
        factor = like(factors, score) if best else exp(like(factors, score))
        store(scores, slot * stride + j, score)
        store(factors, here * stride + j, factor)
        masses = masses + factor
    carry[OFFSET], carry[SCALE], carry[MASS] = offset + top, 1, 0 if best else lane_sum(masses)
    return abs(top) < np.inf


@kernel
def scaled_forward(
    batch: Batch,
    panels: Panels,
    members: np.ndarray,
    group: int,
    best: bool,
    keep: int,
    chart: Chart,
    totals: np.ndarray,
    prefixes: np.ndarray,
    carry: np.ndarray,
) -> bool:
    """As `exact_forward`, or False. Sums keep the `scores` of only each sequence's last step.

    `carry[group, CARRIED]` is scratch. With a single vector of states, `group` must be 1.
    """
    emissions, symbols, starts, lengths, _, initial, final = batch
    slots, scores, factors, products = chart
    states, stride, width = emissions.shape[1], scores.shape[1], panels.floors.shape[1]
    mode, fine = flush_subnormals(True), True
    slot = here = before = int(np.int64(0))  # a literal would compile the callees twice
    for first in range(0, len(members), group):
        active, step = min(group, len(members) - first), np.int64(0)
        matrix = row_of(panels.sizes, members[first])
        while active and fine:
            before, here = here, slot if keep == KEEP_ALL else 0
            staying = active
            while staying and entry(lengths, entry(members, first + staying - 1)) == step + 1:
                staying -= 1
            for row in range(staying if step else 0, active):
                sequence, offset = members[first + row], 0.0
                at = emissions_at(symbols, starts[sequence] + step, states)
                for j in range(0, states, LANES):
                    score = like(scores, load_scores(emissions, at + j, states - j))
                    if step:
                        product = load(products, (before + row) * stride + j)
                        low = product < load(panels.floors, matrix * width + j)
                        fine &= not any_lane(low & (score > -np.inf))
                        score = score + load(panels.shifts, matrix * width + j)
                        score = score + (product if best else log(product))
                    else:
                        start = row_of(initial, sequence) * states + j
                        score = score + load_scores(initial, start, states - j)
                    store(scores, (slot + row) * stride + j, score)
                if step:
                    offset = carry[row, OFFSET] - math.log(carry[row, SCALE])
                fine &= _restart(chart, states, here + row, slot + row, best, carry[row], offset)
                if row >= staying:
                    last = total_with(scores, (slot + row) * stride, final, sequence, best)
                    totals[sequence] = carry[row, OFFSET] + last
                    fine &= last < np.inf
            if step and staying:
                rows = first, staying, before, here, slot
                fine &= advance(batch, panels, members, rows, step, best, chart, carry)
            if keep != KEEP_NOTHING:
                for row in range(active):
                    slots[entry(starts, entry(members, first + row)) + step] = slot + row
                slot += active
            for row in range(active if len(prefixes) else 0):
                relative = math.log(carry[row, MASS] / carry[row, SCALE])
                prefixes[starts[members[first + row]] + step] = carry[row, OFFSET] + relative
            active, step = staying, step + 1
            if active and width == LANES and step == 1 and not len(prefixes):
                sequence = members[first]
                fine &= run_narrow(batch, panels, sequence, best, keep, chart, slot, carry)
                step = lengths[sequence] - 1
                slot += 0 if keep == KEEP_NOTHING else step - 1
                here = slot - 1 if keep == KEEP_ALL else 0
            elif best:
                max_product(panels, matrix, factors, here, active, products, here)
            else:
                sum_product(panels, matrix, factors, here, active, products, here)
    flush_subnormals(mode)
    return fine
