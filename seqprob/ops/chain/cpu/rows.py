"""Sums and maxima over one row of the chart, in log space."""

import math
from typing import Any

import numpy as np

from seqprob.ops.chain.cpu.layout import kernel, row_of
from seqprob.ops.chain.cpu.simd import (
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
)
from seqprob.ops.chain.cpu.simd_math import exp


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
