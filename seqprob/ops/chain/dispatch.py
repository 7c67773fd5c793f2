"""Which back end runs an operation, and on how many sequences at once."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from seqprob.ops.chain.problem import Chains


@cache
def backend_for(device_type: str) -> ModuleType:
    """Apple's GPUs have no float64, which charts need, so the CPU kernels serve them."""
    if device_type in ("cpu", "mps"):
        return import_module("seqprob.ops.chain.cpu.backend")
    has_kernels = device_type == "cuda" and find_spec("triton") is not None
    return import_module(f"seqprob.ops.chain.{'cuda.backend' if has_kernels else 'reference'}")


def run(operation: str, chains: Chains, *arguments: Any) -> tuple[Tensor, ...]:
    """A back end's results, in two halves if the device has no room for the whole batch.

    Tensors among `arguments` have a row for each sequence.
    """
    emissions = chains.emissions
    function = getattr(backend_for("cpu" if emissions.is_cpu else emissions.device.type), operation)
    try:
        with torch.cuda.device_of(emissions):  # Triton launches on the current device
            results = function(chains, *arguments)
        return results if isinstance(results, tuple) else (results,)
    except torch.OutOfMemoryError:
        if len(chains.lengths) == 1:
            raise
    middle = len(chains.lengths) // 2
    first, second = (
        run(
            operation, chains.rows(rows), *[a[rows] if torch.is_tensor(a) else a for a in arguments]
        )
        for rows in (slice(middle), slice(middle, None))
    )
    pairs = zip(first, second, strict=True)
    counted = {"expected_counts": (chains.lengths, *chains[:2]), "path_counts": chains[:4]}
    shared = [len(part) == 1 for part in counted.get(operation, [chains.lengths] * len(first))]
    return tuple(
        a + b if adds else torch.cat([a, b]) for (a, b), adds in zip(pairs, shared, strict=True)
    )
