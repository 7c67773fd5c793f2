"""A trial of an architecture, since one that sees later words gets a fine and false perplexity."""

import torch

from seqprob.contracts.inference import inference
from seqprob.models.neural.architectures.base import Architecture

_ROWS, _STEPS = 3, 6
_TOLERANCE = 0.02  # of the largest feature; a GPU may round to TF32


@inference
def check_architecture(body: Architecture, width: int, device: torch.device) -> None:
    """Raise `ValueError` unless `body` gives the right shapes, and the same step by step."""
    inputs = torch.randn(_ROWS, _STEPS, width, generator=torch.Generator().manual_seed(0))
    inputs, name = inputs.to(device), type(body).__name__
    whole, memory = body(inputs, body.start(_ROWS))
    if whole.shape != inputs.shape:
        raise ValueError(
            f"{name} must return features of its inputs' shape, {list(inputs.shape)}, "
            f"not {list(whole.shape)}"
        )
    if not isinstance(memory, tuple) or any(part.shape[:1] != (_ROWS,) for part in memory):
        raise ValueError(f"{name}'s memory must be a tuple of tensors whose first dimension is B")
    memory, steps = body.start(_ROWS), []
    for step in inputs.split(1, 1):
        features, memory = body(step, memory)
        steps.append(features)
    if (torch.cat(steps, 1) - whole).abs().max() > _TOLERANCE * whole.abs().max():
        raise ValueError(
            f"{name} gives other features step by step than all at once: it sees later inputs, "
            "or its memory loses earlier ones"
        )
