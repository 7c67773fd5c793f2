"""The lattice in Triton: one warp a sentence, with its lanes across pairs of candidates.

The chart is laid out as on the CPU, in float64. K-best lists come from the reference.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from seqprob.ops.lattice.reference import kbest as kbest
from seqprob.ops.lattice.structures import Lattice, Transitions
from seqprob.ops.segments import offsets_of

LANES = 32
VITERBI, FORWARD, MARGINALS = (tl.constexpr(mode) for mode in range(3))


@triton.jit
def _position(first: tl.tensor, rows: tl.tensor, length: tl.tensor, t: tl.tensor) -> tuple:
    """Where the candidates of token t start, and their number: -1 and 1 outside the sentence."""
    inside = (t >= 0) & (t < length)
    row = tl.load(rows + t, inside, 0)
    begin = tl.load(first + row, inside, -1)
    return begin, (tl.load(first + row + 1, inside, 0) - begin).to(tl.int32)


@triton.jit
def _at(values: tl.tensor, entries: tl.tensor, outside: tl.tensor) -> tl.tensor:
    return tl.where(entries >= 0, tl.load(values + entries, entries >= 0, 0), outside)


@triton.jit
def _pair(starts: tl.tensor, slots: tl.tensor, a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.load(starts + a) + tl.load(slots + b)


@triton.jit
def _shift(peak: tl.tensor) -> tl.tensor:
    return tl.where(peak > float("-inf"), peak, 0.0)


@triton.jit
def _add(x: tl.tensor, y: tl.tensor, SUMMING: tl.constexpr) -> tl.tensor:
    result = tl.maximum(x, y)
    if SUMMING:
        result += tl.log(1 + tl.exp(tl.minimum(x, y) - _shift(result)))
    return result


@triton.jit
def _log_sum(scores: tl.tensor) -> tl.tensor:
    peak = tl.max(scores)
    return peak + tl.log(tl.maximum(tl.sum(tl.exp(scores - _shift(peak))), 1.0))


@triton.jit(do_not_specialize=["closing"])
def lattice_kernel(
    first: tl.tensor,
    states: tl.tensor,
    scores: tl.tensor,
    rows: tl.tensor,
    offsets: tl.tensor,
    openings: tl.tensor,
    closing: tl.tensor,
    starts: tl.tensor,
    slots: tl.tensor,
    columns: tl.tensor,
    contexts: tl.tensor,
    pair_scores: tl.tensor,
    table: tl.tensor,
    chart: tl.tensor,
    chart_starts: tl.tensor,
    places: tl.tensor,
    out: tl.tensor,
    totals: tl.tensor,
    MODE: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Fill a sentence's chart and, for paths or marginals, walk back over it.

    Lanes beyond the last pair repeat it, so loads need no masks. Barriers part the steps, which
    pass the chart between lanes through memory.
    """
    sentence, lane = tl.program_id(0).to(tl.int64), tl.arange(0, LANES)
    begin, opening = tl.load(offsets + sentence), tl.load(openings + sentence)
    length, cells = tl.load(offsets + sentence + 1) - begin, tl.load(chart_starts + sentence)
    rows += begin
    nothing = tl.full([LANES], float("-inf"), tl.float64)
    tl.store(chart + cells, 0.0)
    t, total = length * 0, tl.sum(tl.zeros([LANES], tl.float64))
    a_at, a_size = _position(first, rows, length, t - 1)
    b_at, b_size = a_at, a_size
    while t <= length:
        tl.debug_barrier()
        c_at, c_size = _position(first, rows, length, t)
        source, cells = cells, cells + a_size * b_size
        done, summed = c_size * 0, nothing
        while done < b_size * c_size:
            cell = tl.minimum(done + lane, b_size * c_size - 1)
            b = _at(states, b_at + cell % b_size, opening)
            c = _at(states, c_at + cell // b_size, closing)
            column, value, i = tl.load(columns + c), nothing, a_size * 0
            while i < a_size:
                row = tl.load(contexts + _pair(starts, slots, _at(states, a_at + i, opening), b))
                before = tl.load(chart + source + cell % b_size * a_size + i)
                value = _add(value, before + tl.load(table + row + column), MODE != VITERBI)
                i += 1
            value += tl.load(pair_scores + _pair(starts, slots, b, c))
            value += _at(scores, c_at + cell // b_size, 0.0)
            tl.store(chart + cells + cell, value, cell == done + lane)
            summed = _add(summed, tl.where(cell == done + lane, value, nothing), MODE != VITERBI)
            done += LANES
        if MODE == VITERBI:
            total = tl.max(summed)
        else:
            so_far = _log_sum(summed)
            if MODE == FORWARD:
                tl.store(out + begin + sentence + t, so_far - _shift(total))
            total = so_far
        a_at, a_size, b_at, b_size = b_at, b_size, c_at, c_size
        t += 1
    tl.store(totals + sentence, total)
    tl.debug_barrier()

    if MODE == VITERBI:
        # From the closing back: choose a for the chosen b and c. Nothing follows the closing.
        rank, b_state, c_state = b_size * 0, closing, closing
        t = length - 1
        while t >= 0:
            best, chosen, done = tl.max(nothing), rank * 0, rank * 0
            while done < a_size:
                index = tl.minimum(done + lane, a_size - 1)
                a = tl.load(states + a_at + index)
                row = tl.load(contexts + _pair(starts, slots, a, b_state))
                arc = tl.load(table + row + tl.load(columns + c_state))
                value = tl.load(chart + cells + rank * a_size + index)
                value += tl.where(t < length - 1, arc, 0.0)
                peak = tl.max(value)
                earliest = tl.min(tl.where(value == peak, index, a_size - 1))
                chosen, best = tl.where(peak > best, earliest, chosen), tl.maximum(peak, best)
                done += LANES
            rank, b_state, c_state = chosen, tl.load(states + a_at + chosen), b_state
            tl.store(out + begin + t, tl.where(total > float("-inf"), b_state, -1))
            t -= 1
            b_size = a_size
            a_at, a_size = _position(first, rows, length, t)
            cells -= a_size * b_size

    if MODE == MARGINALS:
        # Each cell gives up its forward score for its backward one.
        t = length - 1
        while t >= 0:
            c_at, c_size, b_at, b_size = b_at, b_size, a_at, a_size
            a_at, a_size = _position(first, rows, length, t - 1)
            source, cells = cells, cells - a_size * b_size
            done = a_size * 0
            while done < a_size * b_size:
                cell = tl.minimum(done + lane, a_size * b_size - 1)
                b = tl.load(states + b_at + cell // a_size)
                a = _at(states, a_at + cell % a_size, opening)
                row, value, i = tl.load(contexts + _pair(starts, slots, a, b)), nothing, c_size * 0
                while i < c_size:
                    next_state = _at(states, c_at + i, closing)
                    after = tl.load(chart + source + i * b_size + cell // a_size)
                    after = tl.where(t < length - 1, after, 0.0) + _at(scores, c_at + i, 0.0)
                    after += tl.load(pair_scores + _pair(starts, slots, b, next_state))
                    after += tl.load(table + row + tl.load(columns + next_state))
                    value = _add(value, after, True)
                    i += 1
                share = tl.exp(tl.load(chart + cells + cell) + value - _shift(total))
                place = tl.load(places + begin + t) + cell // a_size
                tl.atomic_add(out + place, share.to(tl.float32), cell == done + lane, "relaxed")
                tl.store(chart + cells + cell, value, cell == done + lane)
                done += LANES
            tl.debug_barrier()
            t -= 1


def _launch(
    mode: tl.constexpr,
    lattice: Lattice,
    transitions: Transitions,
    out: Tensor,
    places: Tensor | None = None,
) -> Tensor:
    """Fill `out`, and return each sentence's total."""
    candidates, rows, offsets, openings, closing = lattice
    totals = torch.empty_like(openings, dtype=torch.float64)
    if len(totals):
        # As xy <= (x² + y²) / 2, a sentence's cells are at most its sizes squared, and two more.
        bounds = offsets_of(candidates.sizes(rows).square_())[offsets]
        bounds += 2 * torch.arange(len(bounds), device=bounds.device)
        chart = totals.new_empty(int(bounds[-1]))
        lattice_kernel[(len(totals),)](
            *(*candidates, rows, offsets, openings, closing, *transitions),
            *(chart, bounds, bounds if places is None else places, out, totals, mode.value, LANES),
            num_warps=1,
        )
    return totals


def viterbi(lattice: Lattice, transitions: Transitions) -> tuple[Tensor, Tensor]:
    paths = torch.empty_like(lattice.rows)
    return paths, _launch(VITERBI, lattice, transitions, paths)


def forward(lattice: Lattice, transitions: Transitions) -> Tensor:
    gains = lattice.rows.new_empty(len(lattice.rows) + len(lattice.openings), dtype=torch.float64)
    _launch(FORWARD, lattice, transitions, gains)
    return gains


def marginals(lattice: Lattice, transitions: Transitions) -> Tensor:
    places = offsets_of(lattice.candidates.sizes(lattice.rows))
    out = lattice.candidates.scores.new_zeros(int(places[-1]))
    _launch(MARGINALS, lattice, transitions, out, places)
    return out
