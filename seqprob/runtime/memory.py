"""Large CPU tensors: on huge pages, mostly zero, or mapped from a file.

NumPy asks the system for huge pages and torch does not. Without them, page faults take half the
time of fitting an n-gram model.
"""

import mmap
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

_PIECE_BYTES = 1 << 23

_mappings: "weakref.WeakSet[mmap.mmap]" = weakref.WeakSet()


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


def sparse_zeros(size: int) -> Tensor:
    """Int64 zeros, of which only the pages that are written to take memory."""
    pages = mmap.mmap(-1, 8 * size, access=mmap.ACCESS_COPY)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):
        with suppress(OSError):  # a kernel without huge pages
            pages.madvise(mmap.MADV_NOHUGEPAGE)
    return torch.frombuffer(pages, dtype=torch.int64)


def mapped(descriptor: int, dtype: np.dtype) -> Tensor:
    """An open file's content as a vector, which takes no memory until it is read."""
    pages = mmap.mmap(descriptor, 0)  # shared, so that releasing a page never loses a change
    _mappings.add(pages)
    return torch.from_numpy(np.frombuffer(pages, dtype))


def release_mapped() -> None:
    """Give back the pages of `mapped` vectors. They are read again when next used."""
    for pages in list(_mappings):
        pages.madvise(mmap.MADV_DONTNEED)


def pieces(vector: Tensor) -> Iterator[Tensor]:
    """A vector in consecutive views, to read one that is `mapped` without holding all of it."""
    for piece in vector.split(_PIECE_BYTES // vector.element_size()):
        yield piece
        release_mapped()
