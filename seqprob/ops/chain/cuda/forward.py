"""The forward recursion on the device: which kernel serves which shape, and its launch."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from seqprob.ops.chain.arguments import reads_values
from seqprob.ops.chain.cuda.tiled import tiled_step
from seqprob.ops.chain.cuda.walk import finish, walk_exact, walk_resident
from seqprob.ops.chain.precision import log_floor
from seqprob.ops.chain.problem import Chains

MOST_RESIDENT = 128  # states whose transitions fit in registers
LEAST_SCANNED = 1024  # steps
_MOST_SCANNED = 256  # sequences times states: a scan does S times the work, on an idle device
_SPARSE_WIDTH, _SPARSE_SHARE = 256, 1 / 12


class Pass(NamedTuple):
    """Which recursion: max or log; keeping the chart or not; from the first step or the last."""

    BEST: bool
    KEEP: bool
    REVERSE: bool = False


def power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def row_stride(rows: Tensor, size: int) -> int:
    """`size`, or 0 where one row serves all the sequences."""
    return size if len(rows) > 1 else 0


def chunk_span(chains: Chains) -> int:
    """The steps in each chunk that runs in parallel with the others: all of them, for most."""
    count, steps, states = chains.emissions.shape
    few = count * states <= _MOST_SCANNED and states <= 64 and chains.transitions.shape[1] == 1
    return math.isqrt(steps) if few and steps >= LEAST_SCANNED else steps


def _wide(chains: Chains, *shape: int) -> Tensor:
    return chains.emissions.new_empty((*shape, chains.emissions.shape[2]), dtype=torch.float64)


def _resident(
    chains: Chains, how: Pass, chart: Tensor, lasts: Tensor, span: int, chunks: int, copies: int
) -> None:
    emissions, transitions, initial, _, lengths = chains
    (count, steps, states), width = emissions.shape, max(power_of_two(emissions.shape[2]), 8)
    walk_resident[(count * chunks * copies,)](
        *(emissions, transitions, initial, lengths, chart, lasts, steps, span, chunks, copies),
        *(row_stride(initial, states), row_stride(transitions, 1), states, width, *how),
        FLOOR=log_floor(emissions.itemsize, how.BEST),
        num_warps=max(1, width * width * emissions.itemsize // 8192),
    )


def _scanned(chains: Chains, how: Pass, chart: Tensor, span: int) -> Tensor:
    """Parallel in time (Hassan, Särkkä and García-Fernández 2021), in two levels.

    Each chunk runs from every state, which gives its transfer matrix. Those form a short chain,
    whose chart starts each chunk once more.
    """
    (count, steps, states), arcs = chains.emissions.shape, chains.transitions
    chunks = -(-steps // span)
    starts, transfers = _wide(chains, count, chunks, states), _wide(chains, count, chunks, states)
    starts[:, 0], starts[:, 1:] = chains.initial[:, None], arcs
    from_each = chains._replace(initial=starts.view(-1, states))
    scratch = torch.empty_like(starts)
    _resident(from_each, how._replace(KEEP=False), scratch, transfers, span, chunks, states)

    zeros, sizes = _wide(chains, count, chunks).zero_(), (chains.lengths + span - 1) // span
    coarse = Chains(
        zeros, transfers[:, 1:].contiguous(), transfers[:, 0, 0].contiguous(), zeros, sizes
    )
    ends, lasts = _wide(chains, count, chunks), _wide(chains, count)
    _exact(coarse, Pass(how.BEST, KEEP=True), ends, lasts)
    if how.KEEP:
        entering = ends[:, :-1, :, None] + arcs
        entering = entering.amax(2) if how.BEST else entering.logsumexp(2)
        again = torch.cat([starts[:, :1, 0], entering], 1).view(-1, states)
        _resident(chains._replace(initial=again), how, chart, scratch, span, chunks, 1)
    return lasts


class _ArcLists(NamedTuple):
    scores: Tensor  # [D, S]: the arcs into each state, then -inf
    sources: Tensor  # [D, S] int32
    degrees: Tensor  # the longest list among each _SPARSE_WIDTH states


def _arc_lists(matrix: Tensor) -> _ArcLists | None:
    """The arcs into each state, if they are few and the host may look."""
    if not reads_values(matrix):
        return None
    absent, states = matrix == -math.inf, len(matrix)
    degrees = torch.nn.functional.pad(states - absent.sum(0), (0, -states % _SPARSE_WIDTH))
    degrees = degrees.view(-1, _SPARSE_WIDTH).amax(1).int()
    sizes = degrees.tolist()
    if sum(sizes) > _SPARSE_SHARE * states * len(sizes):
        return None
    sources = absent.byte().argsort(dim=0, stable=True)[: max(*sizes, 1)]
    return _ArcLists(matrix.gather(0, sources).contiguous(), sources.int().contiguous(), degrees)


def _exact(
    chains: Chains, how: Pass, chart: Tensor, lasts: Tensor, lists: _ArcLists | None = None
) -> None:
    emissions, transitions, initial, _, lengths = chains
    (count, steps, states), matrices = emissions.shape, transitions.shape[1]
    arcs, sources, degrees = lists or (transitions, lengths, lengths)
    width = _SPARSE_WIDTH if lists else min(power_of_two(states), 128)
    depth = min(power_of_two(states), 2048 // width)
    walk_exact[(count,)](
        *(emissions, arcs, initial, lengths, chart, lasts, sources, degrees, steps),
        *(row_stride(initial, states), row_stride(transitions, matrices), int(matrices > 1)),
        *(states, *how, lists is not None, width, depth),
        num_warps=max(1, width * depth // 256),
    )


def _tiled(chains: Chains, how: Pass, chart: Tensor, lasts: Tensor) -> None:
    emissions, transitions, initial, _, lengths = chains
    count, steps, states = emissions.shape
    dot = not how.BEST and emissions.dtype == torch.float32 and count >= 8
    rows, width = (16, 64) if dot else (min(power_of_two(count), 8), 32)
    tiles = -(-states // width)
    spare = tiles * width - states
    padded = torch.nn.functional.pad(transitions[0, 0], (0, spare, 0, spare), value=-math.inf)
    shifts = padded.amax(0)
    weights = padded - shifts.nan_to_num(neginf=0)
    factors = emissions.new_empty(count, 2, tiles * width)
    peaks = lasts.new_empty(count, 2, power_of_two(tiles))
    arguments = (
        *(emissions, transitions, initial, lengths, chart, lasts),
        *(weights if how.BEST else weights.exp_(), shifts, factors, peaks),
        *(count, steps, row_stride(initial, states)),
    )
    floor = log_floor(emissions.itemsize, how.BEST)
    constants = (states, *how, floor, dot, rows, width, min(width, 128 // rows), peaks.shape[2])
    launch = tiled_step[-(-count // rows), tiles]
    for step in range(steps):
        launch(*arguments, step, *constants)


def sweep(chains: Chains, how: Pass) -> tuple[Tensor, Tensor]:
    """The chart `[B, T, S]`, unset past each length, and each sequence's last row `[B, S]`."""
    count, steps, states = chains.emissions.shape
    chart, lasts = _wide(chains, count, steps if how.KEEP else 2), _wide(chains, count)
    if (span := chunk_span(chains)) < steps:
        lasts = _scanned(chains, how, chart, span)
    elif states <= MOST_RESIDENT and chains.transitions.shape[1] == 1:
        _resident(chains, how, chart, lasts, steps, 1, 1)
    elif chains.transitions.shape[:2] != (1, 1):
        _exact(chains, how, chart, lasts)
    elif lists := _arc_lists(chains.transitions[0, 0]):
        _exact(chains, how, chart, lasts, lists)
    else:
        _tiled(chains, how, chart, lasts)
    return chart, lasts


def forward(chains: Chains, best: bool, keep: bool) -> tuple[Tensor, Tensor]:
    """The chart, if `keep`, and the totals `[B]`."""
    chart, lasts = sweep(chains, Pass(best, keep))
    (count, states), totals = lasts.shape, lasts.new_empty(len(lasts))
    stride, width = row_stride(chains.final, states), power_of_two(states)
    finish[(count,)](
        lasts,
        chains.final,
        chains.lengths,
        totals,
        stride,
        states,
        width,
        best,
        num_warps=vector_warps(width),
    )
    return chart, totals


def vector_warps(width: int) -> int:
    """Warps for a program that holds one row of states."""
    return min(max(1, width // 128), 16)
