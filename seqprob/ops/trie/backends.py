"""Which implementation of a trie primitive runs."""

from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch

_MODULES = {
    "cpu": {
        "find": "cpu_query",
        "score": "cpu_query",
        "write_successors": "cpu_next_words",
        "log_probs_at": "cpu_next_words",
        "top_k": "cpu_next_words",
        "sample": "cpu_next_words",
        "count_levels": "cpu_build",
        "unique_pairs": "cpu_build",
    },
    "cuda": {"find": "cuda", "score": "cuda", "write_successors": "cuda"},
}


@cache
def primitive(name: str, device: torch.device, tuned: bool = True) -> Callable[..., Any]:
    """The device's kernel of this name if it has one and `tuned` is set, else the reference."""
    usable = tuned and (device.type != "cuda" or find_spec("triton") is not None)
    module = _MODULES.get(device.type, {}).get(name, "reference") if usable else "reference"
    function: Callable[..., Any] = getattr(import_module(f"seqprob.ops.trie.{module}"), name)
    if module != "cuda":
        return function

    @wraps(function)
    def on_device(*args: Any) -> Any:
        with torch.cuda.device(device):  # Triton launches on the current device
            return function(*args)

    return on_device
