"""Sharing work among the processes that torchrun starts.

Work is shared only inside `distributed()`, and only by the thread that entered it. There, every
rank must make the same calls in the same order; what only some ranks do belongs in `alone()`.
Elsewhere each function acts as the only rank would.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from torch import Tensor, device

    from seqprob.runtime.job import Job

Item = TypeVar("Item")
Result = TypeVar("Result")

_job: ContextVar["Job | None"] = ContextVar("job", default=None)
_hushed = False


def launched() -> bool:
    """Whether torchrun, or a launcher that sets its variables, started several processes."""
    named = all(name in os.environ for name in ("RANK", "WORLD_SIZE", "MASTER_ADDR"))
    return named and os.environ["WORLD_SIZE"] != "1"


@contextmanager
def distributed(device: "str | device | None" = None) -> Iterator[None]:
    """Share the fitting and evaluation inside this block among the ranks.

    It adopts the default process group, or joins torchrun's; without either it does nothing.
    The ranks leave the block together, and an error on one is raised on all.

    Args:
        device: "cpu" leaves the GPUs alone. Otherwise each rank takes the GPU of its LOCAL_RANK.
    """
    global _hushed
    from seqprob.runtime.job import join, working_together

    if _job.get() is not None or not join(launched(), str(device) != "cpu"):
        yield
        return
    with working_together() as job, _current(job):
        before, _hushed = _hushed, job.rank > 0
        try:
            yield
        finally:
            _hushed = before


@contextmanager
def _current(job: "Job | None") -> Iterator[None]:
    token = _job.set(job)
    try:
        yield
    finally:
        _job.reset(token)


@contextmanager
def alone() -> Iterator[None]:
    """Inside this block nothing is shared: the process is rank 0 of 1. Do not yield from it."""
    with _current(None):
        yield


if hasattr(os, "register_at_fork"):  # a DataLoader's worker is no rank
    os.register_at_fork(after_in_child=lambda: _job.set(None))


def rank() -> int:
    job = _job.get()
    return 0 if job is None else job.rank


def world_size() -> int:
    job = _job.get()
    return 1 if job is None else job.size


def is_first() -> bool:
    return rank() == 0


def hushed() -> bool:
    """Whether this process leaves progress and messages to the first rank, even in `alone()`."""
    return _hushed


def barrier() -> None:
    """Wait until every rank is here."""
    if (job := _job.get()) is not None:
        job.barrier()


def add_up(tensor: "Tensor") -> "Tensor":
    """The sum of every rank's tensor, the same to the bit on all. The argument is not changed."""
    job = _job.get()
    return tensor if job is None else job.add_up(tensor)


def from_first(tensor: "Tensor") -> "Tensor":
    """The first rank's tensor, on all. The others pass one of the same shape and type."""
    job = _job.get()
    return tensor if job is None else job.from_first(tensor)


def gather(item: Item) -> list[Item]:
    """Every rank's small, picklable object, in the order of the ranks, on all."""
    job = _job.get()
    return [item] if job is None else job.gather(item)


def exchange(parts: Sequence["Tensor"]) -> list["Tensor"]:
    """Send `parts[r]` to rank r, and return what each rank sent to this one.

    The parts may differ in their first dimension only, and may be empty.
    """
    if len(parts) != world_size():
        raise ValueError(f"exchange takes one tensor for each of the {world_size()} ranks")
    job = _job.get()
    return list(parts) if job is None else job.exchange(parts)


def require_same(summary: object, what: str = "input") -> None:
    """Raise `ValueError` unless all ranks have this summary, such as a size, of their input."""
    summaries = gather(summary)
    for number, other in enumerate(summaries):
        if other != summaries[0]:
            raise ValueError(
                f"ranks 0 and {number} do not see the same {what}; "
                "every machine needs the same files at the same paths"
            )


def share(items: Iterable[Item]) -> Iterator[Item]:
    """This rank's items, dealt round robin from those that every rank has."""
    return islice(items, rank(), None, world_size())


def map_in_order(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, with each rank computing its share `alone()`.

    The first rank yields all results in order and the others none, but all must run the loop.
    """
    job = _job.get()
    return map(function, items) if job is None else _map_in_rounds(job, function, iter(items))


def _map_in_rounds(
    job: "Job", function: Callable[[Item], Result], items: Iterator[Item]
) -> Iterator[Result]:
    dealt = job.size
    while dealt == job.size:
        dealt, own = 0, []
        with alone():
            for dealt, item in enumerate(islice(items, job.size), 1):
                if dealt - 1 == job.rank:
                    own.append(item)
            results = list(map(function, own))
        require_same(dealt)
        for received in job.gather_on_first(results):
            yield from received
