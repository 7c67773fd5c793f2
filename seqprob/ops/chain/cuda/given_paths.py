"""The scores of given paths, and their gradient."""

import triton
import triton.language as tl
from torch import Tensor

from seqprob.ops.chain.cuda.arithmetic import INF
from seqprob.ops.chain.cuda.forward import row_stride
from seqprob.ops.chain.problem import Chains

_SIZES = ["steps", "copies", "initial_stride", "final_stride", "matrix_stride", "step_stride"]


@triton.jit
def _visit(entries: tl.tensor, used: tl.tensor, value: tl.tensor, COUNT: tl.constexpr) -> tl.tensor:
    if COUNT:
        tl.atomic_add(entries, value + tl.zeros(used.shape, value.dtype), used, sem="relaxed")
        return tl.zeros(used.shape, tl.float64)
    else:
        return tl.load(entries, used, 0.0).to(tl.float64)


@triton.jit(do_not_specialize=_SIZES)
def visit_paths(
    emissions: tl.tensor,
    transitions: tl.tensor,
    initial: tl.tensor,
    final: tl.tensor,
    lengths: tl.tensor,
    paths: tl.tensor,
    values: tl.tensor,
    steps: int,
    copies: int,
    initial_stride: int,
    final_stride: int,
    matrix_stride: int,
    step_stride: int,
    S: tl.constexpr,
    COUNT: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    program = tl.program_id(0).to(tl.int64)
    sequence, path, value = program // copies, paths + program * steps, tl.load(values + program)
    length, first = tl.load(lengths + sequence), tl.zeros((), tl.int64)
    strays, total = tl.zeros((BLOCK,), tl.int32), tl.zeros((BLOCK,), tl.float64)
    while first < length:
        step = first + tl.arange(0, BLOCK)
        state = tl.load(path + step, step < length, 0)
        strays |= ((state < 0) | (state >= S)).to(tl.int32)
        first += BLOCK
    astray = tl.max(strays, 0) > 0
    first = tl.where(astray, length, 0)
    while first < length:
        step = first + tl.arange(0, BLOCK)
        inside, later = step < length, (step < length) & (step > 0)
        state, source = tl.load(path + step, inside, 0), tl.load(path + step - 1, later, 0)
        matrix = sequence * matrix_stride + (step - 1) * step_stride
        total += _visit(emissions + (sequence * steps + step) * S + state, inside, value, COUNT)
        total += _visit(transitions + (matrix * S + source) * S + state, later, value, COUNT)
        total += _visit(initial + sequence * initial_stride + state, step == 0, value, COUNT)
        total += _visit(final + sequence * final_stride + state, step == length - 1, value, COUNT)
        first += BLOCK
    if not COUNT:
        tl.store(values + program, tl.where(astray, -INF, tl.sum(total, 0)).to(value.dtype))


def along_paths(chains: Chains, paths: Tensor, values: Tensor, count: bool) -> None:
    """Write the scores of `paths[B, N, T]` to `values[B, N]`.

    With `count`, instead add each value to the entries of `chains` that its path uses.
    """
    (_, steps, states), matrices = chains.emissions.shape, chains.transitions.shape[1]
    visit_paths[(values.numel(),)](
        *(*chains, paths.contiguous(), values, steps, paths.shape[1]),
        *(row_stride(chains.initial, states), row_stride(chains.final, states)),
        *(row_stride(chains.transitions, matrices), int(matrices > 1), states, count, 128),
    )
