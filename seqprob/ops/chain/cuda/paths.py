"""Paths read backward from a chart, which holds no back-pointers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from seqprob.ops.chain.cuda.arithmetic import INF, or_zero
from seqprob.ops.chain.cuda.forward import chunk_span, power_of_two, row_stride, vector_warps
from seqprob.ops.chain.problem import Chains

BEST_PATH, CHUNK_ENTRIES, SAMPLES = map(tl.constexpr, range(3))

_SIZES = ["steps", "span", "chunks", "copies", "final_stride", "matrix_stride", "step_stride"]


@triton.jit(do_not_specialize=_SIZES)
def trace(
    chart: tl.tensor,
    reverse: tl.tensor,
    final: tl.tensor,
    lengths: tl.tensor,
    totals: tl.tensor,
    uniforms: tl.tensor,
    entries: tl.tensor,
    paths: tl.tensor,
    steps: int,
    span: int,
    chunks: int,
    copies: int,
    final_stride: int,
    matrix_stride: int,
    step_stride: int,
    S: tl.constexpr,
    P: tl.constexpr,
    JOB: tl.constexpr,
) -> None:
    """The programs are `[B, chunks, copies]`, and `reverse` has the transitions as (to, from).

    `CHUNK_ENTRIES` writes `entries[B, chunks, S]`: a chunk's first state on the best path to each
    state that may follow it. `BEST_PATH` reads them, to start every chunk at once.
    """
    program, states = tl.program_id(0).to(tl.int64), tl.arange(0, P)
    sequence, chunk, copy = (
        program // (chunks * copies),
        program // copies % chunks,
        program % copies,
    )
    length = tl.where(tl.abs(tl.load(totals + sequence)) < INF, tl.load(lengths + sequence), 0)
    state = copy.to(tl.int32)
    if JOB == BEST_PATH:
        later = (length + span - 1) // span - 1
        while later > chunk:
            state = tl.load(entries + (sequence * chunks + later) * S + state)
            later -= 1
    begin, out = chunk * span, (sequence * copies + copy) * steps
    step = tl.minimum(begin + span, length) - 1
    row = chart + (sequence * steps + step) * S + states
    scores = tl.load(row, states < tl.where(step >= begin, S, 0), -INF)
    while step >= begin:
        row -= S
        coming = tl.load(row, states < tl.where(step > begin, S, 0), -INF)
        if step == length - 1:
            arcs = tl.load(final + sequence * final_stride + states, states < S, -INF)
        else:
            matrix = sequence * matrix_stride + step * step_stride
            arcs = tl.load(reverse + (matrix * S + state) * S + states, states < S, -INF)
        scores += arcs.to(tl.float64)
        if JOB == SAMPLES:
            shares = tl.exp(scores - or_zero(tl.max(scores, 0)))
            target = tl.load(uniforms + out + step).to(tl.float64) * tl.sum(shares, 0)
            reached = (tl.cumsum(shares, 0) - shares <= target) & (shares > 0)
            state = tl.max(tl.where(reached, states, 0), 0)
        else:
            state = tl.minimum(tl.argmax(scores, 0).to(tl.int32), S - 1)
        if JOB != CHUNK_ENTRIES:
            tl.store(paths + out + step, state.to(tl.int64))
        scores = coming
        step -= 1
    if JOB == CHUNK_ENTRIES:
        tl.store(entries + program, state)


def traced(chains: Chains, chart: Tensor, totals: Tensor, uniforms: Tensor | None = None) -> Tensor:
    """The best paths `[B, T]`, or with `uniforms[B, N, T]` samples of that shape."""
    (count, steps, states), matrices = chart.shape, chains.transitions.shape[1]
    span, width = chunk_span(chains) if uniforms is None else steps, power_of_two(states)
    chunks, reverse = -(-steps // span), chains.transitions.mT.contiguous()
    paths = chains.lengths.new_full((count, steps) if uniforms is None else uniforms.shape, -1)
    entries = paths.new_empty((count, chunks, states if chunks > 1 else 1), dtype=torch.int32)
    strides = row_stride(chains.final, states), row_stride(reverse, matrices), int(matrices > 1)
    draws = totals if uniforms is None else uniforms.contiguous()

    def launch(job: tl.constexpr, copies: int) -> None:
        trace[(count * chunks * copies,)](
            *(chart, reverse, chains.final, chains.lengths, totals, draws, entries, paths),
            *(steps, span, chunks, copies, *strides, states, width, job.value),
            num_warps=vector_warps(width),
        )

    if chunks > 1:
        launch(CHUNK_ENTRIES, states)
    launch(*((BEST_PATH, 1) if uniforms is None else (SAMPLES, uniforms.shape[1])))
    return paths
