"""The chain operations as torch operators, with their shapes and gradients.

To `torch.compile` each is one opaque node. All take the five tensors of a `Chains` first.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import curvature, dispatch
from .problem import Chains

_CHAINS = "Tensor emissions, Tensor transitions, Tensor initial, Tensor final, Tensor lengths"


def _define(
    name: str,
    signature: str,
    blank: Callable[..., Sequence[Tensor]],
    compute: Callable[..., Sequence[Tensor]] | None = None,
) -> Any:
    """`blank(chains, ...)` gives the results for no steps at all, and so also their shapes."""
    compute = compute or partial(dispatch.run, name)

    def fake(*inputs: Any) -> Any:
        outputs = blank(Chains(*inputs[:5]), *inputs[5:])
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def real(*inputs: Any) -> Any:
        emissions, outputs = inputs[0], []
        if not emissions.numel():
            return fake(*inputs)
        for output in compute(Chains(*inputs[:5]), *inputs[5:]):
            if output.is_floating_point() and output.dtype != emissions.dtype:
                output = output.type(emissions.dtype)
            outputs.append(output.to(emissions.device) if emissions.is_mps else output.contiguous())
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    qualified = f"seqprob::{name}"
    torch.library.define(qualified, f"({_CHAINS}{signature}")
    torch.library.impl(qualified, "default", real)
    torch.library.register_fake(qualified, fake)
    return getattr(torch.ops.seqprob, name).default


def _zeros(chains: Chains, *shapes: Sequence[int]) -> list[Tensor]:
    return [chains.emissions.new_zeros(shape) for shape in shapes]


def _blank_paths(chains: Chains, *k: int) -> list[Tensor]:
    count, steps, _ = chains.emissions.shape
    scores = chains.emissions.new_zeros(count, *k)
    if k:
        scores[:, 1:] = -math.inf
    return [chains.lengths.new_zeros(count, *k, steps), scores]


def _blank_counts(chains: Chains, weights: Tensor, arcs: bool) -> list[Tensor]:
    count, *matrices = chains.transitions.shape
    return _zeros(chains, weights.shape, chains.emissions.shape, (count if arcs else 0, *matrices))


log_partition = _define(
    "log_partition", ") -> Tensor", lambda chains: _zeros(chains, chains.lengths.shape)
)
viterbi = _define("viterbi", ") -> (Tensor, Tensor)", _blank_paths)
kbest = _define("kbest", ", int k) -> (Tensor, Tensor)", _blank_paths)
sample = _define(
    "sample",
    ", Tensor uniforms) -> Tensor",
    lambda chains, uniforms: [chains.lengths.new_zeros(uniforms.shape)],
)
expected_counts = _define(
    "expected_counts", ", Tensor weights, bool arcs) -> (Tensor, Tensor, Tensor)", _blank_counts
)
path_score = _define(
    "path_score", ", Tensor paths) -> Tensor", lambda chains, paths: _zeros(chains, paths.shape[:2])
)
_path_counts = _define(
    "path_counts",
    ", Tensor paths, Tensor weights) -> (Tensor, Tensor, Tensor, Tensor)",
    lambda chains, *_: _zeros(chains, *(part.shape for part in chains[:4])),
)
_counts_backward = _define(
    "counts_backward",
    ", Tensor weights, Tensor of_totals, Tensor of_states, Tensor of_arcs)"
    " -> (Tensor, Tensor, Tensor)",
    lambda chains, weights, *_: _zeros(chains, *(part.shape for part in (*chains[:2], weights))),
    curvature.counts_backward,
)


def end_counts(chains: Chains, states: Tensor) -> tuple[Tensor, Tensor]:
    """`states[B, T, S]` at the first and last steps, in the shapes of `initial` and `final`."""
    if not states.shape[1]:
        return torch.zeros_like(chains.initial), torch.zeros_like(chains.final)
    first, last = states[:, 0].clone(), chains.at_last_step(states)
    return first.sum_to_size(chains.initial.shape), last.sum_to_size(chains.final.shape)


def _gradient_of(operator: Any) -> Callable[[Callable[..., Any]], None]:
    """Register `backward(ctx, *gradients)`. The operator's tensors are saved for it."""

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*[value for value in inputs if isinstance(value, Tensor)])

    return lambda backward: torch.library.register_autograd(operator, backward, setup_context=save)


@_gradient_of(log_partition)
def _log_partition_gradient(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """The expected counts. The chart is computed again, and so is never held."""
    chains, needs = Chains(*ctx.saved_tensors), ctx.needs_input_grad
    _, states, arcs = expected_counts(*chains, gradient, needs[1])
    ends = end_counts(chains, states) if needs[2] or needs[3] else (None, None)
    return states, arcs if needs[1] else None, *ends, None


@_gradient_of(expected_counts)
def _expected_counts_gradient(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
    saved = ctx.saved_tensors
    states, arcs, of_weights = _counts_backward(*saved, *gradients)
    return states, arcs, *end_counts(Chains(*saved[:5]), states), None, of_weights, None


@_gradient_of(_counts_backward)
def _no_third_derivative(ctx: Any, *gradients: Tensor) -> None:
    raise NotImplementedError("seqprob.ops differentiates log_partition at most twice")


@_gradient_of(path_score)
def _path_score_gradient(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return *_path_counts(*ctx.saved_tensors, gradient), None, None


@_gradient_of(_path_counts)
def _path_counts_gradient(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
    """The counts are linear in the weights, and do not depend on the scores."""
    scores = path_score(*gradients, *ctx.saved_tensors[4:6])
    return *[None] * 6, scores.masked_fill(scores == -math.inf, 0)
