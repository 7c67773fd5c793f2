"""How much memory the process may use, and how much of that is left."""

import ctypes
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from pathlib import Path

import psutil
import torch

from seqprob.runtime import ranks

Size = int | float | str
"""Bytes, or a number with K, M, G or T, which are powers of 1024."""

MIB = 1 << 20

_SIZE = re.compile(r"(\d+\.?\d*|\.\d+) ?(?:([KMGT])i?)?B?", re.IGNORECASE | re.ASCII)
_DEFAULT_SHARE = 0.75  # of the free memory
_NUMBA, _COMPILING = 60 * MIB, 110 * MIB
_SLACK = 48 * MIB  # the allocators' waste, and compiling one more kernel

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
# The files of a control group's limits and of its use, and its reclaimable entries in memory.stat.
_VERSION_1 = ["memory.limit_in_bytes"], "memory.usage_in_bytes", "total_(?:in)?active_file"
_VERSION_2 = ["memory.max", "memory.high"], "memory.current", "(?:in)?active_file"


def parse_size(size: Size) -> int:
    if isinstance(size, Real) and not isinstance(size, bool) and 0 < float(size) < float("inf"):
        return int(float(size))
    if isinstance(size, str) and (found := _SIZE.fullmatch(size.strip())):
        return int(float(found[1]) * 1024 ** " KMGT".index((found[2] or " ").upper()))
    raise ValueError(f"memory must be a size such as 800M or 4G, not {size!r}")


def format_size(size: int) -> str:
    """As `parse_size` reads it, rounded up."""
    if size < MIB:
        return f"{size} bytes"
    return f"{-(-size // MIB)}M" if size < 1 << 30 else f"{-(-size * 10 >> 30) / 10:g}G"


def resident_bytes() -> int:
    """What the process holds now, with the pages that it has mapped."""
    return int(psutil.Process().memory_info().rss)


def free_bytes(device: torch.device) -> int:
    """What this process may still take of a device, if the ranks on its machine take alike."""
    sharers = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        sharers = -(-sharers // torch.cuda.device_count())
        return torch.cuda.mem_get_info(device)[0] // sharers + cached
    shared = min([psutil.virtual_memory().available, *_free_in_control_groups()])
    return max(min([int(shared) // sharers, *_free_under_limits()]), 0)


def _free_in_control_groups() -> Iterator[int]:
    """Containers and Slurm limit a group, or any group above it."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        limits, use, reclaimable = _VERSION_1 if controllers else _VERSION_2
        own = Path(name.lstrip("/"))
        for group in (_GROUPS / controllers / path for path in (own, *own.parents)):
            for limit in limits:
                with suppress(OSError, ValueError):  # no such group here, or "max"
                    free = int((group / limit).read_text()) - int((group / use).read_text())
                    statistics = (group / "memory.stat").read_text()
                    cached = re.findall(rf"^{reclaimable} (\d+)", statistics, re.MULTILINE)
                    yield free + sum(map(int, cached))


def _free_under_limits() -> Iterator[int]:
    """Those of `ulimit`, which also count memory that is reserved and never used."""
    process = psutil.Process()
    if hasattr(process, "rlimit"):
        use = process.memory_info()
        for kind, used in ((psutil.RLIMIT_AS, use.vms), (psutil.RLIMIT_DATA, use.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield (limit - used) // 2


def _trim() -> None:
    """glibc keeps freed memory unless it is asked."""
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


class Budget:
    """A limit on the resident memory of the whole process.

    Args:
        limit: By default, what the process holds now and most of what is free.
    """

    def __init__(self, limit: Size | None = None) -> None:
        self.given = limit is not None
        held = resident_bytes()
        self._least_used = held + _COMPILING + _NUMBA * ("numba" not in sys.modules)
        if limit is None:
            free = free_bytes(torch.device("cpu"))
            self.limit, self._most = held + int(_DEFAULT_SHARE * free), held + free
        else:
            self.limit = self._most = parse_size(limit)

    def tidy(self) -> None:
        """Give freed memory back to the system, if it matters."""
        if 4 * resident_bytes() > self.limit:
            _trim()

    def _used(self) -> int:
        self.tidy()
        return max(resident_bytes() + _SLACK, self._least_used)

    def spare(self) -> int:
        """What is left for work on the rank that has least. It may be below 0."""
        return min(ranks.gather(self.limit - self._used()))

    def require(self, size: int, purpose: str, later: int = 0) -> None:
        """Raise `ValueError` unless this process can take `size` more bytes.

        Args:
            size: The bytes.
            purpose: For the message: "to ..." or "for ...".
            later: What the figure in the message should allow for as well.
        """
        if size + max(resident_bytes() + _SLACK, self._least_used) <= self._most:
            return
        needed = size + (self._used() if self.given else resident_bytes())
        if needed <= self._most:
            return
        figure = format_size(int((needed + later) * 1.03))  # the next run differs a little
        if not self.given:
            raise ValueError(
                f"the free memory is too little {purpose}: the process needs about {figure}, "
                f"and can have {format_size(self._most)}"
            )
        raise ValueError(
            f"a memory budget of {format_size(self.limit)} is too small {purpose}: "
            f"the whole process needs about {figure}"
        )
