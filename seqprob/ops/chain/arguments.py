"""The one place that checks the arguments of the chain operations."""

import math
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqprob.ops.chain.operator import is_eager
from seqprob.ops.chain.problem import Chains

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
_SCORES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


def reads_values(tensor: Tensor) -> bool:
    """Whether the host may look at a tensor's values: not while tracing or capturing a graph."""
    if not is_eager(tensor):
        return False
    return not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def _tensor(name: str, value: Any, device: torch.device | None) -> Tensor:
    if isinstance(value, Tensor):
        return value
    try:
        if isinstance(value, np.ndarray) and min(value.strides, default=0) < 0:
            value = value.copy()
        return torch.as_tensor(value, device=device)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} must be a tensor, not {type(value).__name__}") from error


def _scores(name: str, value: Any, device: torch.device | None) -> Tensor:
    tensor = _tensor(name, value, device)
    if tensor.dtype not in _SCORES:
        raise ValueError(f"{name} must hold floating-point log scores, not {tensor.dtype}")
    if tensor.layout != torch.strided:
        raise ValueError(f"{name} must be a dense tensor, with -inf for whatever is impossible")
    if device is not None and tensor.device != device:
        raise ValueError(f"{name} is on {tensor.device}, but emissions is on {device}")
    return tensor


def _integers(name: str, value: Any, device: torch.device) -> Tensor:
    """`value` as a tensor of integers, left on its own device if it has one."""
    tensor = _tensor(name, value, device)
    if tensor.dtype not in _INTEGERS and tensor.numel():
        raise ValueError(f"{name} must hold integers, not {tensor.dtype}")
    return tensor


def _as_int64(tensor: Tensor, device: torch.device) -> Tensor:
    ready = tensor.dtype == torch.int64 and tensor.device == device
    return tensor if ready else tensor.to(device, torch.int64)


def _check_shape(name: str, tensor: Tensor, allowed: dict[str, tuple[int, ...]]) -> None:
    for shape in allowed.values():
        if tensor.ndim == len(shape) and tensor.shape == shape:
            return
    options = " or ".join(f"{axes} = {list(shape)}" for axes, shape in allowed.items())
    raise ValueError(f"{name} must have the shape {options}, not {list(tensor.shape)}")


def _ends(name: str, value: Any, emissions: Tensor) -> Tensor:
    count, _, states = emissions.shape
    if value is None:
        return emissions.new_zeros(1, states)
    tensor = _scores(name, value, emissions.device)
    _check_shape(name, tensor, {"[S]": (states,), "[B, S]": (count, states)})
    return tensor if tensor.ndim == 2 else tensor.unsqueeze(0)


def _lengths(value: Any, emissions: Tensor) -> Tensor:
    (count, steps, _), device = emissions.shape, emissions.device
    if value is None:
        return torch.full((count,), steps, device=device)
    lengths = _integers("lengths", value, device)
    _check_shape("lengths", lengths, {"[B]": (count,)})
    if reads_values(lengths) and count:
        values = lengths.numpy(force=True)
        for length in (int(values.min()), int(values.max())):
            if not 0 <= length <= steps:
                raise ValueError(f"lengths must be from 0 to T = {steps}, but one is {length}")
    return _as_int64(lengths, device)


def _warn_of_probabilities(transitions: Tensor) -> None:
    if not transitions.numel() or not reads_values(transitions):
        return
    first = transitions.numpy(force=True)[0, 0, 0] if transitions.is_cpu else transitions[0, 0, 0]
    if min(first.tolist()) >= 0:  # one row settles nearly every call
        matrix = transitions[0, 0].detach()
        if bool((matrix >= 0).all() & ((matrix.sum(1) - 1).abs() < 0.01).all()):
            warnings.warn(
                "the rows of transitions sum to 1, but seqprob.ops takes log scores; "
                "pass transitions.log()",
                stacklevel=4,
            )


def check_chains(
    emissions: Any, transitions: Any, initial: Any, final: Any, lengths: Any
) -> Chains:
    """The arguments of a public function, or a `ValueError` that says what is wrong."""
    emissions = _scores("emissions", emissions, None)
    if emissions.ndim != 3 or emissions.shape[2] == 0:
        raise ValueError(
            f"emissions must have the shape [B, T, S] with S > 0, not {list(emissions.shape)}"
            + ("; for one sequence, pass emissions[None]" if emissions.ndim == 2 else "")
        )
    count, steps, states = emissions.shape
    transitions = _scores("transitions", transitions, emissions.device)
    shapes = {
        "[S, S]": (states, states),
        "[B, S, S]": (count, states, states),
        "[B, T - 1, S, S]": (count, max(steps - 1, 0), states, states),
    }
    _check_shape("transitions", transitions, shapes)
    if transitions.ndim < 4:
        transitions = transitions.view(count if transitions.ndim == 3 else 1, 1, states, states)
    ends = _ends("initial", initial, emissions), _ends("final", final, emissions)
    scores = [emissions, transitions, *ends]
    dtype = torch.float64 if torch.float64 in [part.dtype for part in scores] else torch.float32
    emissions, transitions, initial, final = [
        part if part.dtype == dtype else part.to(dtype) for part in scores
    ]
    lengths = _lengths(lengths, emissions)
    _warn_of_probabilities(transitions)
    return Chains(emissions, transitions, initial, final, lengths)


def check_path_shape(chains: Chains, value: Any) -> Tensor:
    (count, steps, _), device = chains.emissions.shape, chains.emissions.device
    paths = _integers("paths", value, device)
    if paths.ndim not in (2, 3) or paths.shape[0] != count or paths.shape[-1] != steps:
        raise ValueError(
            f"paths must have the shape [B, T] = [{count}, {steps}] or [B, N, T], "
            f"not {list(paths.shape)}"
        )
    return _as_int64(paths, device)


def check_path_states(chains: Chains, paths: Tensor, scores: Tensor) -> None:
    """Kernels score a path that leaves the states as -inf, which is right only if it is all -1."""
    if not reads_values(scores) or -math.inf not in scores.numpy(force=True):
        return
    states, inside = chains.emissions.shape[2], chains.inside()[:, None]
    wrong = ((paths < 0) | (paths >= states)) & inside
    wrong &= ((paths != -1) & inside).any(2, keepdim=True)
    if wrong.any():
        raise ValueError(
            f"paths must hold states from 0 to {states - 1} within each length, "
            f"but one is {int(paths[wrong][0])}"
        )
