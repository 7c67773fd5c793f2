"""The chain operations as torch operators, with their shapes and gradients.

To `torch.compile` each is one opaque node. All take the five tensors of a `Chains` first.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import curvature, dispatch
from .problem import Chains

Layout = list[tuple[tuple[int, ...], torch.dtype | None]]
"""The shape and dtype of each result. None stands for the dtype of the scores."""

_CHAINS = "Tensor emissions, Tensor transitions, Tensor initial, Tensor final, Tensor lengths"


def _define(
    name: str,
    arguments: str,
    results: int,
    layout: Callable[..., Layout],
    compute: Callable[..., tuple[Tensor, ...]] | None = None,
) -> Any:
    def blank(*inputs: Any) -> list[Tensor]:
        """The results where there is no step to take: scores of 0, and -inf past the best."""
        kinds = layout(Chains(*inputs[:5]), *inputs[5:])
        outputs = [inputs[0].new_zeros(shape, dtype=dtype) for shape, dtype in kinds]
        if name == "kbest":
            outputs[1][:, 1:] = -torch.inf
        return outputs

    def real(*inputs: Any) -> Any:
        emissions = inputs[0]
        if not emissions.numel():
            return unpack(blank(*inputs))
        chains = Chains(*inputs[:4], inputs[4].clamp(0, emissions.shape[1]))  # type: ignore[call-arg]
        rest = inputs[5:]
        outputs = compute(chains, *rest) if compute else dispatch.run(name, chains, *rest)
        dtypes = [emissions.dtype if out.is_floating_point() else out.dtype for out in outputs]
        pairs = zip(outputs, dtypes, strict=True)
        return unpack([out.to(emissions.device, dtype).contiguous() for out, dtype in pairs])

    def unpack(outputs: list[Tensor]) -> Any:
        return outputs[0] if results == 1 else tuple(outputs)

    qualified, returns = f"seqprob::{name}", ", ".join(["Tensor"] * results)
    torch.library.define(qualified, f"({_CHAINS}{arguments}) -> ({returns})")
    torch.library.impl(qualified, "default", real)
    torch.library.register_fake(qualified, lambda *inputs: unpack(blank(*inputs)))
    return getattr(torch.ops.seqprob, name).default


def _paths_layout(chains: Chains, *each: int) -> Layout:
    count, steps, _ = chains.emissions.shape
    return [((count, *each, steps), torch.int64), ((count, *each), None)]


def _counts_layout(chains: Chains, weights: Tensor, arcs: bool) -> Layout:
    count, *matrices = chains.transitions.shape
    shapes = weights.shape, chains.emissions.shape, (count if arcs else 0, *matrices)
    return [(shape, None) for shape in shapes]


log_partition = _define("log_partition", "", 1, lambda chains: [(chains.lengths.shape, None)])
viterbi = _define("viterbi", "", 2, _paths_layout)
kbest = _define("kbest", ", int k", 2, _paths_layout)
sample = _define(
    "sample", ", Tensor uniforms", 1, lambda chains, uniforms: [(uniforms.shape, torch.int64)]
)
expected_counts = _define("expected_counts", ", Tensor weights, bool arcs", 3, _counts_layout)
_counts_backward = _define(
    "counts_backward",
    ", Tensor weights, Tensor of_totals, Tensor of_states, Tensor of_arcs",
    3,
    lambda chains, weights, *_: [(part.shape, None) for part in (*chains[:2], weights)],
    curvature.counts_backward,
)


def _save_inputs(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.save_for_backward(*[value for value in inputs if isinstance(value, Tensor)])


def end_counts(chains: Chains, states: Tensor) -> tuple[Tensor, Tensor]:
    """The parts of `states[B, T, S]` at the first and last steps, shaped as `initial` and `final`."""
    if not states.shape[1]:
        return torch.zeros_like(chains.initial), torch.zeros_like(chains.final)
    first, last = states[:, 0].clone(), chains.at_last_step(states)
    return first.sum_to_size(chains.initial.shape), last.sum_to_size(chains.final.shape)


def _log_partition_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """The gradient is the expected counts. The chart is computed again, and so is never held."""
    chains, needs = Chains(*ctx.saved_tensors), ctx.needs_input_grad
    _, states, arcs = expected_counts(*chains, gradient, needs[1])
    ends = end_counts(chains, states) if needs[2] or needs[3] else (None, None)
    return states, arcs if needs[1] else None, *ends, None


def _expected_counts_backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
    states, arcs, of_weights = _counts_backward(*ctx.saved_tensors, *gradients)
    return states, arcs, *end_counts(Chains(*ctx.saved_tensors[:5]), states), None, of_weights, None


def _no_third_derivative(ctx: Any, *gradients: Tensor) -> None:
    raise NotImplementedError("seqprob.ops differentiates log_partition at most twice")


torch.library.register_autograd(log_partition, _log_partition_backward, setup_context=_save_inputs)
torch.library.register_autograd(
    expected_counts, _expected_counts_backward, setup_context=_save_inputs
)
torch.library.register_autograd(_counts_backward, _no_third_derivative)
