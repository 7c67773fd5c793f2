"""Large CPU tensors on huge pages.

NumPy asks the system for them and torch does not. Without them, page faults take half the time
of fitting an n-gram model.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def empty(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """`torch.empty` for a vector."""
    if device.type != "cpu" or size < 1 << 18:
        return torch.empty(size, dtype=dtype, device=device)
    return torch.from_numpy(np.empty(size * dtype.itemsize, np.uint8)).view(dtype)


def concatenate(vectors: Sequence[Tensor]) -> Tensor:
    """`torch.cat` for vectors of one type."""
    size = sum(len(vector) for vector in vectors)
    return torch.cat(list(vectors), out=empty(size, vectors[0].dtype, vectors[0].device))


def gather(values: Tensor, indices: Tensor) -> Tensor:
    """`values[indices]` for vectors, with int32 indices read as they are."""
    return torch.index_select(
        values, 0, indices, out=empty(len(indices), values.dtype, values.device)
    )
