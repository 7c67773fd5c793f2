"""One thread pool for all CPU kernels, sized by `torch.get_num_threads()`.

Numba's own `parallel=True` resets torch's thread count and kills forked DataLoader workers.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKER_NAME = "seqprob-worker"


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, _WORKER_NAME)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_count() -> int:
    """How many threads the caller may use: one inside a worker, which must not wait on its pool."""
    in_worker = threading.current_thread().name.startswith(_WORKER_NAME)
    return 1 if in_worker else torch.get_num_threads()


def parallel_stream(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on the pool, in order, reading only a few items ahead of the consumer."""
    threads = thread_count()
    if threads == 1:
        yield from map(function, items)
        return
    if torch.is_inference_mode_enabled():  # or workers could not write to the caller's tensors
        function = torch.inference_mode()(function)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(_pool(threads).submit(function, item))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], device: torch.device | None = None
) -> list[Result]:
    """`map` on the pool, in order. A single item runs inline.

    So does work for a `device` other than the CPU, which must stay on the caller's stream.
    """
    items = list(items)
    inline = len(items) == 1 or (device is not None and device.type != "cpu")
    return list(map(function, items) if inline else parallel_stream(function, items))


def interruptible_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map` with a thread for each item, for kernels that may run for seconds.

    Python sees Ctrl-C only between kernels, and at exit it waits for the pool but not for these.
    """

    def work(item: Item, future: Future[Result]) -> None:
        try:
            future.set_result(function(item))
        except BaseException as error:
            future.set_exception(error)

    futures: list[Future[Result]] = []
    for item in items:
        futures.append(Future())
        threading.Thread(None, work, _WORKER_NAME, (item, futures[-1]), daemon=True).start()
    return [future.result() for future in futures]


def even_ranges(total: int, size: int) -> list[tuple[int, int]]:
    """Cut `range(total)` into (begin, end) pairs of at most `size`."""
    return [(begin, min(begin + size, total)) for begin in range(0, total, size)]


def weighted_ranges(offsets: np.ndarray, size: int) -> list[tuple[int, int]]:
    """Cut N items, item i weighing `offsets[i + 1] - offsets[i]`, into runs of about `size`."""
    count = len(offsets) - 1
    if offsets[-1] - offsets[0] <= size:
        return [(0, count)] if count else []
    marks = np.arange(int(offsets[0]) + size, int(offsets[-1]), size, dtype=offsets.dtype)
    return list(pairwise(sorted({0, count, *np.searchsorted(offsets, marks).tolist()})))
