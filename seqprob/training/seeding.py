"""Repeatable random numbers that leave the caller's alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b

import torch


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators of the CPU and of `device`, and put both back afterwards."""
    others = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(others, device_type=device.type if others else "cuda"):
        _seed(int(seed), device)
        yield


def reseed(device: torch.device, *place: int) -> None:
    """Seed the generators from a place in a run, so that earlier draws do not matter."""
    name = ",".join(str(int(number)) for number in place)
    _seed(int.from_bytes(blake2b(name.encode(), digest_size=7).digest()), device)


def _seed(seed: int, device: torch.device) -> None:
    # `torch.manual_seed` would seed every other GPU too.
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        state = torch.Generator(device).manual_seed(seed).get_state()
        torch.get_device_module(device).set_rng_state(state, device)
