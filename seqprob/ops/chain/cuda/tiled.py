"""One step of the forward recursion for many states: a matrix product tiled over the device."""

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


@triton.jit(do_not_specialize=["step", "count", "steps", "initial_stride"])
def tiled_step(
    emissions: tl.tensor,
    transitions: tl.tensor,
    initial: tl.tensor,
    lengths: tl.tensor,
    chart: tl.tensor,
    lasts: tl.tensor,
    weights: tl.tensor,
    shifts: tl.tensor,
    factors: tl.tensor,
    peaks: tl.tensor,
    count: int,
    steps: int,
    initial_stride: int,
    step: int,
    S: tl.constexpr,
    BEST: tl.constexpr,
    KEEP: tl.constexpr,
    REVERSE: tl.constexpr,
    FLOOR: tl.constexpr,
    DOT: tl.constexpr,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    TILES: tl.constexpr,
) -> None:
    """Advance `ROWS` sequences into `WIDTH` states. P is S rounded up to whole tiles.

    `weights[P, P]` are the transitions less `shifts[P]`, as factors. No program sees a whole row,
    so it leaves its `factors[B, 2, P]` relative to its own maximum in `peaks[B, 2, TILES]`.
    """
    dtype: tl.constexpr = emissions.dtype.element_ty
    P: tl.constexpr = (S + WIDTH - 1) // WIDTH * WIDTH
    sequences = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    states = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)
    length = tl.load(lengths + sequences, sequences < count, 0)
    live = length > step
    if tl.max(length, 0) > step:
        cells = live[:, None] & (states < S)[None, :]
        positions = sequences * steps + (length - 1 - step if REVERSE else step)
        emission = tl.load(emissions + positions[:, None] * S + states[None, :], cells, -INF)
        if step == 0:
            start = initial + sequences[:, None] * initial_stride + states[None, :]
            arrival = tl.load(start, cells, -INF).to(tl.float64)
        else:
            old, tiles = 2 * sequences + (step + 1) % 2, tl.arange(0, TILES)[None, :]
            top = tl.max(
                tl.load(
                    peaks + old[:, None] * TILES + tiles, live[:, None] & (tiles < P // WIDTH), -INF
                ),
                1,
            )
            if DOT:
                product = tl.zeros((ROWS, WIDTH), dtype)
            else:
                partial = tl.full((ROWS, DEPTH, WIDTH), -INF if BEST else 0.0, dtype)
            for tile in range(P // WIDTH):
                peak = tl.load(peaks + old * TILES + tile, live, -INF)
                scale = factors_of(peak - or_zero(top), dtype, BEST)
                if DOT:
                    sources = tile * WIDTH + tl.arange(0, WIDTH)
                    left = tl.load(
                        factors + old[:, None] * P + sources[None, :], live[:, None], 0.0
                    )
                    right = tl.load(weights + sources[:, None] * P + states[None, :])
                    product += tl.dot(left * scale[:, None], right, input_precision="tf32x3")
                else:
                    for first in tl.static_range(0, WIDTH, DEPTH):
                        deep = tile * WIDTH + first + tl.arange(0, DEPTH)[None, :, None]
                        left = tl.load(
                            factors + old[:, None, None] * P + deep, live[:, None, None], 0.0
                        )
                        right = tl.load(weights + deep * P + states[None, None, :])
                        if BEST:
                            partial = tl.maximum(partial, left + scale[:, None, None] + right)
                        else:
                            partial += left * scale[:, None, None] * right
            if not DOT:
                product = tl.max(partial, 1) if BEST else tl.sum(partial, 1)
            if not BEST:
                product = tl.log(product)
            shift = tl.load(shifts + states)[None, :]
            arrival = top[:, None] + shift.to(tl.float64) + product.to(tl.float64)
            imprecise = (product < FLOOR) & (shift > -INF) & (emission > -INF)
            imprecise &= (tl.abs(top) < INF)[:, None]
            if tl.max(imprecise.to(tl.int32)) > 0:
                earlier = positions + (1 if REVERSE else -1)
                before = chart + chart_row(sequences, earlier, step + 1, KEEP) * S
                exact = exact_arrivals(
                    before, live, transitions, transitions, S, states, S, BEST, False, 2
                )
                arrival = tl.where(imprecise, exact, arrival)

        scores = tl.where(cells, no_nan(arrival + emission.to(tl.float64)), -INF)
        rows = chart_row(sequences, positions, step, KEEP)
        tl.store(chart + rows[:, None] * S + states[None, :], scores, cells)
        ending = cells & (length == step + 1)[:, None]
        tl.store(lasts + sequences[:, None] * S + states[None, :], scores, ending)
        new, highest = 2 * sequences + step % 2, tl.max(scores, 1)
        tl.store(peaks + new * TILES + tl.program_id(1), highest, live)
        relative = factors_of(scores - or_zero(highest)[:, None], dtype, BEST)
        tl.store(factors + new[:, None] * P + states[None, :], relative, live[:, None])
