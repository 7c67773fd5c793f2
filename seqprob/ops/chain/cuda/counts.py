"""Posteriors of states and arcs, from the charts of both directions (Rabiner 1989, eqs. 27, 37)."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from seqprob.ops.chain.cuda.arithmetic import INF, or_zero
from seqprob.ops.chain.cuda.forward import power_of_two
from seqprob.ops.chain.precision import log_floor
from seqprob.ops.chain.problem import Chains

_PROGRAMS = 1024  # enough to fill a device


@triton.jit(do_not_specialize=["positions", "steps"])
def count_states(
    emissions: tl.tensor,
    forward: tl.tensor,
    backward: tl.tensor,
    lengths: tl.tensor,
    totals: tl.tensor,
    weights: tl.tensor,
    posteriors: tl.tensor,
    tops: tl.tensor,
    positions: int,
    steps: int,
    S: tl.constexpr,
    P: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Write the weighted `posteriors[B, T, S]`, and the forward chart's row maxima `tops[B, T]`."""
    rows, states = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS), tl.arange(0, P)
    real, sequences = rows < positions, rows // steps
    total = tl.load(totals + sequences, real, 0.0)
    inside = rows % steps < tl.load(lengths + sequences, real, 0)
    places, cells = rows[:, None] * S + states[None, :], (states < S)[None, :]
    used = (inside & (total != -INF))[:, None] & cells
    emission, alpha = tl.load(emissions + places, used, -INF), tl.load(forward + places, used, -INF)
    scores = alpha + tl.load(backward + places, used, -INF) - or_zero(emission).to(tl.float64)
    shares = tl.exp((scores - or_zero(tl.max(scores, 1))[:, None]).to(emission.dtype))
    mass = tl.sum(shares, 1)
    scale = tl.where(mass > 0, tl.load(weights + sequences, real, 0.0) / mass, 0.0)
    scale = tl.where(inside & (total != total), total.to(scale.dtype), scale)
    tl.store(posteriors + places, shares * scale[:, None], real[:, None] & cells)
    tl.store(tops + rows, or_zero(tl.max(alpha, 1)), real)


@triton.jit(do_not_specialize=["positions", "steps", "span", "matrix_stride"])
def count_arcs(
    emissions: tl.tensor,
    transitions: tl.tensor,
    shifts: tl.tensor,
    forward: tl.tensor,
    tops: tl.tensor,
    posteriors: tl.tensor,
    lengths: tl.tensor,
    counts: tl.tensor,
    positions: int,
    steps: int,
    span: int,
    matrix_stride: int,
    S: tl.constexpr,
    PER_STEP: tl.constexpr,
    DOT: tl.constexpr,
    FLOOR: tl.constexpr,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """One tile of `counts[segment]`: the arcs that leave a segment of `span` positions.

    With `DOT` they are a matrix product over positions, but for the states far behind.
    """
    dtype: tl.constexpr = emissions.dtype.element_ty
    segment = tl.program_id(0).to(tl.int64)
    sources = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)
    targets = tl.program_id(2) * WIDTH + tl.arange(0, WIDTH)
    places = sources[:, None] * S + targets[None, :]
    tile = (sources < S)[:, None] & (targets < S)[None, :]
    arcs = tl.load(transitions + segment * matrix_stride * S * S + places, tile, -INF)
    shift = tl.zeros((WIDTH,), dtype)
    if DOT:
        shift = or_zero(tl.load(shifts + segment * matrix_stride * S + targets, targets < S, 0.0))
    products, exact = tl.zeros((WIDTH, WIDTH), tl.float64), tl.zeros((WIDTH, WIDTH), tl.float64)

    first = segment + segment // (steps - 1) if PER_STEP else segment * span
    end = tl.where(tl.max(arcs) == -INF, first, tl.minimum(first + span, positions))
    while first < end:
        row, stop = first, tl.minimum(first + ROWS, end)
        if DOT:
            rows = (first + tl.arange(0, ROWS))[:, None]
            goes_on = rows % steps + 1 < tl.load(lengths + rows // steps, rows < end, 0)
            top = tl.load(tops + rows, goes_on, 0.0)
            scores = tl.load(
                forward + rows * S + sources[None, :], goes_on & (sources < S)[None, :], -INF
            )
            posterior, arrival = _arrivals(
                emissions,
                forward,
                posteriors,
                (rows + 1) * S + targets[None, :],
                goes_on & (targets < S)[None, :],
            )
            product = (arrival - top - shift[None, :]).to(dtype)
            behind = (product < FLOOR) & (posterior != 0)
            if tl.max(behind.to(tl.int32)) == 0:
                ratios = tl.where(posterior != 0, posterior * tl.exp(-product), 0.0)
                factors = tl.trans(tl.exp((scores - top).to(dtype)))
                products += tl.dot(factors, ratios, input_precision="tf32x3").to(tl.float64)
                row = stop
        while row < stop:
            if row % steps + 1 < tl.load(lengths + row // steps):
                leaving = tl.load(forward + row * S + sources, sources < S, -INF)
                mass, total = _arrivals(
                    emissions, forward, posteriors, (row + 1) * S + targets, targets < S
                )
                shares = tl.exp((leaving[:, None] + arcs - total[None, :]).to(dtype))
                exact += tl.where(mass[None, :] != 0, shares * mass[None, :], 0.0).to(tl.float64)
            row += 1
        first += ROWS
    if DOT:
        exact += tl.where(
            products != 0, products * tl.exp(arcs - shift[None, :]).to(tl.float64), 0.0
        )
    tl.store(counts + segment * S * S + places, exact.to(dtype), tile)


@triton.jit
def _arrivals(
    emissions: tl.tensor,
    forward: tl.tensor,
    posteriors: tl.tensor,
    places: tl.tensor,
    used: tl.tensor,
) -> tuple[tl.tensor, tl.tensor]:
    """Some states' posteriors, and their forward scores before the emission."""
    emission = or_zero(tl.load(emissions + places, used, 0.0)).to(tl.float64)
    return tl.load(posteriors + places, used, 0.0), tl.load(forward + places, used, 0.0) - emission


def state_posteriors(
    chains: Chains, forward: Tensor, backward: Tensor, totals: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    count, steps, states = forward.shape
    posteriors, tops = torch.empty_like(chains.emissions), forward.new_empty(count, steps)
    width = power_of_two(states)
    rows = max(1, 1024 // width)
    count_states[(-(-count * steps // rows),)](
        *(chains.emissions, forward, backward, chains.lengths, totals, weights.contiguous()),
        *(posteriors, tops, count * steps, steps, states, width, rows),
        num_warps=min(rows * width // 256, 32),  # the most that a program may have
    )
    return posteriors, tops


def arc_posteriors(chains: Chains, forward: Tensor, tops: Tensor, posteriors: Tensor) -> Tensor:
    emissions, transitions, _, _, lengths = chains
    (count, steps, states), shared = forward.shape, transitions.shape[:2] == (1, 1)
    if steps == 1:
        return torch.zeros_like(transitions)
    per_step, width = transitions.shape[1] > 1, min(max(power_of_two(states), 16), 64)
    tiles, positions = -(-states // width), count * steps
    segments, span = (count * (steps - 1), 1) if per_step else (count, steps)
    if shared:
        span = max(128, -(-positions // max(1, _PROGRAMS // tiles**2)))
        segments = -(-positions // span)
    dot = not per_step and emissions.dtype == torch.float32
    counts = emissions.new_empty(segments, states, states)
    count_arcs[segments, tiles, tiles](
        *(emissions, transitions, transitions.amax(2) if dot else transitions, forward, tops),
        *(posteriors, lengths, counts, positions, steps, span, int(not shared)),
        *(states, per_step, dot, log_floor(4, best=False), 32, width),
        num_warps=max(2, width // 8),
    )
    return (counts.sum(0) if shared else counts).view(transitions.shape)
