"""The chain operations as torch operators, with their shapes and gradients.

To `torch.compile` each is one opaque node. All take the five tensors of a `Chains` first.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from seqprob.ops.chain import curvature, dispatch
from seqprob.ops.chain.operator import Kernel, Operator
from seqprob.ops.chain.problem import Chains


def _define(name: str, signature: str, blank: Kernel, compute: Kernel | None = None) -> Operator:
    return Operator(name, signature, blank, compute or partial(dispatch.run, name))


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
    first, last = states.select(1, 0), chains.at_last_step(states)
    first = first.sum(0, keepdim=True) if chains.initial.shape[0] == 1 else first.clone()
    return first, last.sum_to_size(chains.final.shape)


@log_partition.gradient
def _log_partition_gradient(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """The expected counts. The chart is computed again, and so is never held."""
    chains, needs = Chains(*ctx.saved_tensors), ctx.needs_input_grad
    _, states, arcs = expected_counts(*chains, gradient, needs[1])
    ends = end_counts(chains, states) if needs[2] or needs[3] else (None, None)
    return states, arcs if needs[1] else None, *ends, None


@expected_counts.gradient
def _expected_counts_gradient(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
    saved = ctx.saved_tensors
    states, arcs, of_weights = _counts_backward(*saved, *gradients)
    return states, arcs, *end_counts(Chains(*saved[:5]), states), None, of_weights, None


@_counts_backward.gradient
def _no_third_derivative(ctx: Any, *gradients: Tensor) -> None:
    raise NotImplementedError("seqprob.ops differentiates log_partition at most twice")


@path_score.gradient
def _path_score_gradient(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return *_path_counts(*ctx.saved_tensors, gradient), None, None


@_path_counts.gradient
def _path_counts_gradient(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
    """The counts are linear in the weights, and do not depend on the scores."""
    scores = path_score(*gradients, *ctx.saved_tensors[4:6])
    return *[None] * 6, scores.masked_fill(scores == -math.inf, 0)
