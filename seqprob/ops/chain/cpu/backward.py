"""Posterior counts of states and arcs, by running the forward recursion's adjoint backward.

With f the factors of one step, q = f W their product and g the next step's posteriors,
arc (i, j) has posterior f[i] W[i, j] g[j] / q[j] (Eisner 2016). That needs no exp or log.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from seqprob.ops.chain.cpu.layout import TILE, Batch, Chart, kernel, matrix_at, row_of
from seqprob.ops.chain.cpu.panels import Panels, accumulate, sum_product
from seqprob.ops.chain.cpu.rows import exact_arrivals, total_with
from seqprob.ops.chain.cpu.simd import (
    LANES,
    add_product,
    any_lane,
    lane_sum,
    like,
    load,
    load_one,
    load_scores,
    store,
    store_part,
    where,
)
from seqprob.ops.chain.cpu.simd_math import exp, flush_subnormals
from seqprob.runtime import jit

_ROWS_AT_ONCE = 96  # summed in the inputs' precision before they join the float64 counts


class Counts(NamedTuple):
    """Where the posteriors go. An empty array is not wanted."""

    marginals: np.ndarray  # [positions, S], written
    symbols: np.ndarray  # [symbols, S] float64, added to
    ends: np.ndarray  # [2, S] float64, added to: first and last states
    arcs: np.ndarray  # [M, K, S, S], added to


@jit.inline
def _add(array: np.ndarray, at: int, vector: Any, count: int) -> None:
    store_part(array, at, load_scores(array, at, count) + vector, count)


@kernel
def _share_exactly(
    scores: np.ndarray,
    at: int,
    transitions: np.ndarray,
    first_arc: int,
    count: int,
    sources: np.ndarray,
    posteriors: Any,
    weight: float,
    earlier: np.ndarray,
    arcs: np.ndarray,
) -> None:
    """Share a panel's `posteriors` among their sources in log space, adding to `earlier[S]`."""
    top, total = exact_arrivals(scores, at, transitions, first_arc, count, sources, np.bool_(False))
    ratio = where(posteriors > 0, posteriors / total, 0.0)
    for k in range(len(sources)):
        arc = first_arc + sources[k] * transitions.shape[3]
        score = load_one(scores, at + sources[k]) + load_scores(transitions, arc, count)
        share = exp(like(ratio, score - top)) * ratio
        earlier[sources[k]] += lane_sum(share)
        if len(arcs):
            _add(arcs, arc, share * weight, count)


@kernel
def _count_arcs(panels: Panels, matrix: int, chart: Chart, begin: int, end: int, arcs: Any) -> None:
    """Add `factors.T @ products` over some rows of the chart, times the weights, to `arcs`."""
    sizes, sources, weights = panels.sizes, panels.sources, panels.weights
    factors, ratios = chart.factors, chart.products
    states, stride, across, zero = arcs.shape[3], factors.shape[1], sizes.shape[1], like(factors, 0)
    for first in range(begin, end, _ROWS_AT_ONCE):
        for q in range(across):
            panel, size, j, k = matrix * across + q, sizes[matrix, q], q * LANES, 0
            while k < size:
                base = sources[panel, k]  # a tile is TILE adjacent states, listed or not
                totals = (zero, zero, zero, zero, zero, zero, zero, zero)
                for row in range(first, min(first + _ROWS_AT_ONCE, end)):
                    right = load(ratios, row * stride + j)
                    totals = accumulate(add_product, totals, factors, row * stride + base, 1, right)
                for i in range(base, base + TILE):
                    if k < size and sources[panel, k] == i:
                        count = totals[i - base] * load(weights, (panel * states + k) * LANES)
                        _add(arcs, (matrix * states + i) * states + j, count, states - j)
                        k += 1


@kernel
def backward(
    batch: Batch,
    panels: Panels,
    transposed: Panels,
    members: np.ndarray,
    group: int,
    chart: Chart,
    totals: np.ndarray,
    weights: np.ndarray,
    work: np.ndarray,
    counts: Counts,
) -> None:
    """Add up the posteriors of `members`, each sequence's times its entry in `weights[B]`.

    `chart` is what the forward pass kept, and is overwritten. `work` is `[3, group + TILE, P]`.
    """
    _, symbols, starts, lengths, transitions, _, final = batch
    sizes, sources, floors = panels.sizes, panels.sources, panels.floors
    slots, scores, factors, products = chart
    marginals, symbol_counts, ends, arcs = counts
    posteriors, exact, returned = work[0], work[1], work[2]
    states, stride, width = final.shape[1], scores.shape[1], floors.shape[1]
    packed = transitions.shape[1] == 1
    mode = flush_subnormals(True)
    for first in range(0, len(members), group):
        size, longest = min(group, len(members) - first), members[first]
        matrix, active, rows = row_of(sizes, longest), np.int64(0), np.int64(0)
        for step in range(lengths[longest] - 1, -1, -1):
            slot = slots[starts[longest] + step]
            for row in range(active):
                at = (slot + row) * stride
                for j in range(0, states, LANES):
                    store(exact, row * stride + j, like(exact, 0.0))
                for j in range(0, states, LANES):
                    posterior, product = load(posteriors, row * stride + j), load(products, at + j)
                    imprecise, used = product < load(floors, matrix * width + j), posterior > 0
                    ratio = where(imprecise, 0.0, where(used, posterior / product, 0.0))
                    store(products, at + j, ratio)
                    if any_lane(imprecise & used):
                        _share_exactly(
                            scores,
                            at,
                            transitions,
                            matrix_at(transitions, members[first + row], step) + j,
                            states - j,
                            sources[(matrix * width + j) // LANES, : sizes[matrix, j // LANES]],
                            where(imprecise, posterior, 0.0),
                            weights[members[first + row]],
                            exact[row],
                            arcs,
                        )
            if packed:
                sum_product(transposed, matrix, products, slot, active, returned, np.int64(0))

            continuing = active
            while active < size and lengths[members[first + active]] > step:
                active += 1
            rows += active
            for row in range(active):
                sequence, at, mass = members[first + row], (slot + row) * stride, like(factors, 0.0)
                if row < continuing:
                    for j in range(0, states, LANES):
                        posterior = load(exact, row * stride + j)
                        if packed:
                            back = load(returned, row * stride + j)
                            posterior = add_product(posterior, load(factors, at + j), back)
                        store(posteriors, row * stride + j, posterior)
                        mass = mass + posterior
                else:
                    possible = math.isfinite(totals[sequence])
                    last = (
                        total_with(scores, at, final, sequence, np.bool_(True))
                        if possible
                        else np.nan
                    )
                    for j in range(0, states, LANES):
                        end = load_scores(final, row_of(final, sequence) * states + j, states - j)
                        posterior = exp(like(end, load(scores, at + j) + end - last))
                        store(posteriors, row * stride + j, posterior)
                        store(products, at + j, like(products, 0.0))
                        mass = mass + posterior

                # Rounding would drift over a long sequence if each step were not normalised.
                scale = like(mass, lane_sum(mass))
                scale, weight = where(scale > 0, like(mass, 1.0) / scale, 0.0), weights[sequence]
                position = starts[sequence] + step
                for j in range(0, states, LANES):
                    posterior = load(posteriors, row * stride + j) * scale
                    store(posteriors, row * stride + j, posterior)
                    store(factors, at + j, load(factors, at + j) * weight)
                    count = posterior * weight
                    if len(marginals):
                        store_part(marginals, position * states + j, count, states - j)
                    else:
                        _add(symbol_counts, symbols[position] * states + j, count, states - j)
                        if step == 0:
                            _add(ends, j, count, states - j)
                        if row >= continuing:
                            _add(ends, states + j, count, states - j)
        if packed and len(arcs):
            begin = slots[starts[longest]]
            _count_arcs(panels, matrix, chart, begin, begin + rows, arcs)
    flush_subnormals(mode)
