"""Choosing a device."""

import os

import torch

from seqprob.runtime import ranks


def resolve_device(name: str | torch.device | None) -> torch.device:
    """The device of this name, checked to exist. None is the GPU if there is one.

    Inside `distributed()`, "cuda" is this rank's own GPU.
    """
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0].split(". ")[0]
        raise ValueError(f"cannot use the device {str(name)!r}: {reason}") from error
    shared = device.type == "cuda" and ranks.world_size() > 1 and one_gpu_each()
    if shared and device.index != torch.cuda.current_device():
        raise ValueError(
            f"each rank uses its own GPU, so name the device 'cuda' and not {str(name)!r}; "
            "CUDA_VISIBLE_DEVICES chooses the GPUs"
        )
    return device


def local_gpu() -> int:
    """The GPU of this rank. Ranks that outnumber their machine's GPUs take them in turn."""
    return int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()


def one_gpu_each() -> bool:
    """Whether no two ranks share a GPU, which NCCL requires."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1)) <= torch.cuda.device_count()
