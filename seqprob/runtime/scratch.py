"""Vectors in temporary files.

The files have no names, so the system removes them however the process ends.
"""

import errno
import os
import tempfile
import threading
import warnings
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Self

import numpy as np
import numpy.typing as npt
import psutil
import torch
from torch import Tensor

from seqprob.runtime import memory
from seqprob.runtime.files import PathLike

_ADVICE = "choose another folder with --temp-dir (in Python, temp_dir=)"


@contextmanager
def _explained(folder: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = f"{error.strerror or error} for temporary files; {_ADVICE}"
        raise OSError(error.errno, reason, folder) from error


class DiskVector:
    """A growing vector, which threads may share. It is closed once nothing refers to it."""

    def __init__(self, file: IO[bytes], dtype: npt.DTypeLike, folder: str) -> None:
        self._file, self.dtype, self._folder = file, np.dtype(dtype), folder
        self._length = 0
        # After an interruption, a thread must not write to a descriptor that another file now has.
        self._lock = threading.Lock()
        weakref.finalize(self, file.close)

    def __len__(self) -> int:
        return self._length

    def reserve(self, count: int) -> int:
        """Lengthen the vector, and return where the new part starts."""
        self._length += count
        return self._length - count

    def append(self, values: np.ndarray) -> None:
        self.write(self.reserve(len(values)), values)

    def write(self, start: int, values: np.ndarray) -> None:
        data = np.ascontiguousarray(values, self.dtype).view(np.uint8)
        done, offset = 0, int(start) * self.dtype.itemsize
        with self._lock, _explained(self._folder):
            while done < len(data):
                done += os.pwrite(self._file.fileno(), data[done:].data, offset + done)

    def write_spans(self, spans: Sequence[tuple[int, int]], values: np.ndarray) -> None:
        """The inverse of `read_spans`."""
        for start, stop in spans:
            self.write(start, values[: stop - start])
            values = values[stop - start :]

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.read_spans([(int(start), int(stop))])

    def read_spans(self, spans: Sequence[tuple[int, int]]) -> np.ndarray:
        """The values from each start to its stop, end to end."""
        values = np.empty(sum(stop - start for start, stop in spans), self.dtype)
        room, width = values.view(np.uint8).data, self.dtype.itemsize
        for start, stop in spans:
            offset, end = start * width, stop * width
            while offset < end:
                with self._lock:
                    done = os.preadv(self._file.fileno(), [room[: end - offset]], offset)
                if not done:
                    raise OSError(errno.EIO, "A temporary file is cut short", self._folder)
                room, offset = room[done:], offset + done
        return values

    def mapped(self) -> Tensor:
        """The whole vector. Its file lasts as long as the tensor does."""
        if not self._length:
            return torch.from_numpy(np.empty(0, self.dtype))
        return memory.mapped(self._file.fileno(), self.dtype)

    def close(self) -> None:
        """Free the disk space now."""
        with self._lock:
            self._file.close()


class Scratch:
    """A context that makes `DiskVector`s, and closes those that are still open when it ends.

    Args:
        folder: By default the system's temporary folder or, if that is in memory, one that is not.
    """

    def __init__(self, folder: PathLike | None = None) -> None:
        self._vectors: weakref.WeakSet[DiskVector] = weakref.WeakSet()
        self._given = None if folder is None else os.path.expanduser(folder)
        if self._given is not None:  # a mistake should show before the work
            self.vector(np.uint8).close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for vector in list(self._vectors):
            vector.close()

    @cached_property
    def folder(self) -> str:
        usual = [tempfile.gettempdir(), "/var/tmp", "."] if self._given is None else [self._given]
        for folder in usual:
            if not _is_in_memory(folder) and (self._given or os.access(folder, os.W_OK)):
                return folder
        warnings.warn(f"the files in {usual[0]} take memory; {_ADVICE}", stacklevel=2)
        return usual[0]

    def vector(self, dtype: npt.DTypeLike) -> DiskVector:
        with _explained(self.folder):
            file = tempfile.TemporaryFile(buffering=0, dir=self.folder)  # noqa: SIM115
        self._vectors.add(vector := DiskVector(file, dtype, self.folder))
        return vector


def _is_in_memory(folder: str) -> bool:
    path = Path(folder).resolve()
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    kind = next((kinds[above] for above in (path, *path.parents) if above in kinds), None)
    return kind in ("tmpfs", "ramfs")
