"""Paths read backward from a chart: the best, the k best, or samples.

The chart holds no back-pointers. Each choice is made again, at S operations a step.
`reverse` is a copy of the transitions as `[M, K, to, from]`, or empty where that would not pay.
"""

import math
from typing import Any

import numpy as np

from seqprob.ops.chain.cpu.layout import Batch, Chart, kernel, matrix_at, row_of
from seqprob.ops.chain.cpu.simd import (
    LANES,
    gather_scores,
    lane_max,
    lane_sum,
    like,
    load,
    load_scores,
    maximum,
    store,
    where,
)
from seqprob.ops.chain.cpu.simd_math import exp
from seqprob.runtime import jit

_END = -1
_LANE_NUMBERS = np.arange(LANES, dtype=np.float64)


@jit.inline
def _arrivals(
    batch: Batch, reverse: np.ndarray, chart: Chart, sequence: int, step: int, state: int, out: Any
) -> float:
    """Write the score of each state at `step`, given the next `state`. Return the highest."""
    transitions, final = batch.transitions, batch.final
    states, tops = final.shape[1], like(out, -np.inf)
    at = chart.slots[batch.starts[sequence] + step] * chart.scores.shape[1]
    matrix = matrix_at(transitions, sequence, step)
    for i in range(0, states, LANES):
        if state == _END:
            arcs = load_scores(final, row_of(final, sequence) * states + i, states - i)
        elif len(reverse):
            arcs = load_scores(reverse, matrix + state * states + i, states - i)
        else:
            arcs = gather_scores(transitions, matrix + i * states + state, states - i, states)
        score = load(chart.scores, at + i) + arcs
        store(out, i, score)
        tops = maximum(score, tops)
    return lane_max(tops)


@kernel
def best_paths(
    batch: Batch,
    reverse: np.ndarray,
    members: np.ndarray,
    group: int,
    chart: Chart,
    totals: np.ndarray,
    scores: np.ndarray,
    paths: np.ndarray,
) -> None:
    """Write `paths[positions]`. `scores[P]` is scratch."""
    starts, lengths, states = batch.starts, batch.lengths, batch.final.shape[1]
    numbers = load(_LANE_NUMBERS, 0)
    for first in range(0, len(members), group):
        # Sequences take turns, so that the processor overlaps their chains of dependent loads.
        for step in range(lengths[members[first]] - 1, -1, -1):
            for sequence in members[first : first + group]:
                if step >= lengths[sequence]:
                    break
                if not math.isfinite(totals[sequence]):
                    continue
                position = starts[sequence] + step
                state = paths[position + 1] if step + 1 < lengths[sequence] else _END
                top = _arrivals(batch, reverse, chart, sequence, step, state, scores)
                margins = like(scores, 1.0)  # S less the lowest state that attains the top
                for i in range(0, states, LANES):
                    margin = like(scores, states - i) - numbers
                    margins = maximum(where(load(scores, i) == top, margin, 0.0), margins)
                paths[position] = states - int(lane_max(margins))


@kernel
def k_best_paths(
    batch: Batch,
    reverse: np.ndarray,
    members: np.ndarray,
    chart: Chart,
    totals: np.ndarray,
    scores: np.ndarray,
    regrets: np.ndarray,
    links: np.ndarray,
    paths: np.ndarray,
    path_scores: np.ndarray,
) -> None:
    """Write `paths[B, k, T]` and `path_scores[B, k]`.

    The chart gives each suffix its best completion, so a backward beam of k suffixes is exact
    (Soong and Huang 1991). `regrets[2, k]` holds how far each lies behind the best path, and
    `links[T, k]` holds parent * S + state.
    """
    states, k = batch.final.shape[1], paths.shape[1]
    for sequence in members:
        if not math.isfinite(totals[sequence]):
            continue
        length, size = batch.lengths[sequence], 1
        old, new = regrets[0], regrets[1]
        old[0] = 0.0
        for step in range(length - 1, -1, -1):
            link, filled, worst = links[step], 0, np.inf
            for parent in range(size):
                if old[parent] >= worst:
                    break
                state = links[step + 1, parent] % states if step + 1 < length else _END
                top = _arrivals(batch, reverse, chart, sequence, step, state, scores)
                for i in range(states):
                    regret = old[parent] + (top - scores[i])
                    if regret < worst:
                        filled = min(filled + 1, k)
                        place = filled - 1
                        while place and new[place - 1] > regret:
                            new[place], link[place] = new[place - 1], link[place - 1]
                            place -= 1
                        new[place], link[place] = regret, parent * states + i
                        worst = new[k - 1] if filled == k else np.inf
            old, new, size = new, old, filled
        for rank in range(size):
            path_scores[sequence, rank], parent = totals[sequence] - old[rank], rank
            for step in range(length):
                parent, paths[sequence, rank, step] = divmod(links[step, parent], states)


@kernel
def sample_paths(
    batch: Batch,
    reverse: np.ndarray,
    members: np.ndarray,
    chart: Chart,
    totals: np.ndarray,
    scores: np.ndarray,
    uniforms: np.ndarray,
    paths: np.ndarray,
) -> None:
    """Write `paths[B, N, T]`, inverting each step's distribution at `uniforms[B, N, T]`."""
    states = batch.final.shape[1]
    for sequence in members:
        if not math.isfinite(totals[sequence]):
            continue
        for draw in range(paths.shape[1]):
            state = _END
            for step in range(batch.lengths[sequence] - 1, -1, -1):
                top = _arrivals(batch, reverse, chart, sequence, step, state, scores)
                mass = like(scores, 0.0)
                for i in range(0, states, LANES):
                    share = exp(like(batch.final, load(scores, i) - top))
                    store(scores, i, share)
                    mass = mass + share
                left, state = uniforms[sequence, draw, step] * lane_sum(mass), 0
                for i in range(states):
                    if scores[i] > 0:  # rounding must never land on an impossible state
                        left, state = left - scores[i], i
                        if left < 0:
                            break
                paths[sequence, draw, step] = state
