"""Choosing a device."""

import torch


def resolve_device(name: str | torch.device | None) -> torch.device:
    """The device of this name, checked to exist. None is the GPU if there is one."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0].split(". ")[0]
        raise ValueError(f"cannot use the device {str(name)!r}: {reason}") from error
