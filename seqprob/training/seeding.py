"""Repeatable random numbers that leave the caller's alone."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators of the CPU and of `device`, and put both back afterwards."""
    others = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(others, device_type=device.type if others else "cuda"):
        # `torch.manual_seed` would seed every other GPU too.
        torch.default_generator.manual_seed(int(seed))
        for other in others:
            state = torch.Generator(other).manual_seed(int(seed)).get_state()
            torch.get_device_module(other).set_rng_state(state, other)
        yield
