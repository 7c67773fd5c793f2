"""The forward recursion with one program for each sequence, or for each chunk of a long one."""

import triton
import triton.language as tl

from seqprob.ops.chain.cuda.arithmetic import (
    INF,
    chart_row,
    exact_arrivals,
    factors_of,
    no_nan,
    or_zero,
)

_SIZES = ["steps", "span", "chunks", "copies", "initial_stride", "matrix_stride"]


@triton.jit(do_not_specialize=_SIZES)
def walk_resident(
    emissions: tl.tensor,
    transitions: tl.tensor,
    initial: tl.tensor,
    lengths: tl.tensor,
    chart: tl.tensor,
    lasts: tl.tensor,
    steps: int,
    span: int,
    chunks: int,
    copies: int,
    initial_stride: int,
    matrix_stride: int,
    S: tl.constexpr,
    P: tl.constexpr,
    BEST: tl.constexpr,
    KEEP: tl.constexpr,
    REVERSE: tl.constexpr,
    FLOOR: tl.constexpr,
) -> None:
    """For few states: the transitions stay in registers.

    The programs are `[B, chunks, copies]`. Each takes `span` steps from its row of `initial`.
    """
    dtype: tl.constexpr = emissions.dtype.element_ty
    program = tl.program_id(0).to(tl.int64)
    sequence, begin = program // (chunks * copies), program // copies % chunks * span
    length = tl.load(lengths + sequence)
    count = tl.minimum(length - begin, span)
    position = sequence * steps + (length - 1 - begin if REVERSE else begin)
    direction: tl.constexpr = -1 if REVERSE else 1

    states = tl.arange(0, P)
    real, matrix = states < S, transitions + sequence * matrix_stride * S * S
    places = states[:, None] * S + states[None, :]
    arcs = no_nan(tl.load(matrix + places, real[:, None] & real[None, :], -INF))
    shifts = tl.max(arcs, 0)
    weights = factors_of(arcs - or_zero(shifts)[None, :], dtype, BEST)

    start = tl.load(initial + program * initial_stride + states, real, -INF).to(tl.float64)
    emission = tl.load(emissions + position * S + states, states < tl.where(count > 0, S, 0), -INF)
    scores = no_nan(start + emission.to(tl.float64))
    ahead = emissions + (position + direction) * S + states
    emission = tl.load(ahead, states < tl.where(count > 1, S, 0), -INF)
    step = tl.full((), 1, tl.int64)
    while step < count:
        ahead += direction * S
        coming = tl.load(ahead, states < tl.where(step + 1 < count, S, 0), -INF)
        row = chart + (position if KEEP else program) * S
        if KEEP:
            tl.store(row + states, scores, real)
        top = tl.max(scores, 0)
        factors = factors_of(scores - or_zero(top), dtype, BEST)
        if BEST:
            product = tl.max(factors[:, None] + weights, 0)
        else:
            product = tl.log(tl.sum(factors[:, None] * weights, 0))
        arrival = top + shifts.to(tl.float64) + product.to(tl.float64)
        imprecise = (product < FLOOR) & (shifts > -INF) & (emission > -INF)
        if (tl.max(imprecise.to(tl.int32), 0) > 0) & (tl.abs(top) < INF):
            tl.store(row + states, scores, real)
            tl.debug_barrier()
            one = tl.zeros((1,), tl.int32)
            exact = exact_arrivals(
                row + one, one == 0, matrix, matrix, S, states, S, BEST, False, 8
            )
            arrival = tl.where(imprecise, tl.max(exact, 0), arrival)
            tl.debug_barrier()
        scores = tl.where(real, no_nan(arrival + emission.to(tl.float64)), -INF)
        emission = coming
        position += direction
        step += 1
    if KEEP:
        tl.store(chart + position * S + states, scores, states < tl.where(count > 0, S, 0))
    tl.store(lasts + program * S + states, scores, real)


@triton.jit(do_not_specialize=["steps", "initial_stride", "matrix_stride", "step_stride"])
def walk_exact(
    emissions: tl.tensor,
    transitions: tl.tensor,
    initial: tl.tensor,
    lengths: tl.tensor,
    chart: tl.tensor,
    lasts: tl.tensor,
    sources: tl.tensor,
    degrees: tl.tensor,
    steps: int,
    initial_stride: int,
    matrix_stride: int,
    step_stride: int,
    S: tl.constexpr,
    BEST: tl.constexpr,
    KEEP: tl.constexpr,
    REVERSE: tl.constexpr,
    SPARSE: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """For transitions that are read only once, or are sparse: every step is in log space.

    If `SPARSE`, `degrees` has the most arcs into any state, for each `WIDTH` states.
    """
    sequence, one = tl.program_id(0).to(tl.int64), tl.zeros((1,), tl.int32)
    length, step = tl.load(lengths + sequence), tl.zeros((), tl.int64)
    direction: tl.constexpr = -1 if REVERSE else 1
    while step < length:
        time = length - 1 - step if REVERSE else step
        position = sequence * steps + time
        before = chart + chart_row(sequence, position - direction, step + 1, KEEP) * S + one
        crossed = time if REVERSE else time - 1
        matrix = transitions + (sequence * matrix_stride + crossed * step_stride) * S * S
        for first in range(0, S, WIDTH):
            states = first + tl.arange(0, WIDTH)
            real = states < S
            if step == 0:
                arrival = tl.load(initial + sequence * initial_stride + states, real).to(tl.float64)
            else:
                degree = tl.load(degrees + first // WIDTH) if SPARSE else S
                exact = exact_arrivals(
                    before, one == 0, matrix, sources, degree, states, S, BEST, SPARSE, DEPTH
                )
                arrival = tl.max(no_nan(exact), 0)
            scores = no_nan(
                arrival + tl.load(emissions + position * S + states, real).to(tl.float64)
            )
            tl.store(chart + chart_row(sequence, position, step, KEEP) * S + states, scores, real)
            if step == length - 1:
                tl.store(lasts + sequence * S + states, scores, real)
        tl.debug_barrier()
        step += 1


@triton.jit(do_not_specialize=["final_stride"])
def finish(
    lasts: tl.tensor,
    final: tl.tensor,
    lengths: tl.tensor,
    totals: tl.tensor,
    final_stride: int,
    S: tl.constexpr,
    P: tl.constexpr,
    BEST: tl.constexpr,
) -> None:
    """Each sequence's total, from its last row of the chart."""
    sequence, states = tl.program_id(0).to(tl.int64), tl.arange(0, P)
    scores = tl.load(lasts + sequence * S + states, states < S, -INF)
    scores += tl.load(final + sequence * final_stride + states, states < S, -INF).to(tl.float64)
    total = tl.max(no_nan(scores), 0)
    if not BEST:
        total += tl.log(tl.sum(tl.exp(scores - or_zero(total)), 0))
    total = tl.where(total < INF, total, total - total)  # NaN
    tl.store(totals + sequence, tl.where(tl.load(lengths + sequence) > 0, total, 0.0))
