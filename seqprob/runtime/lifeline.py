"""Ending every rank when one fails.

torchrun ends only the ranks on the failed rank's own machine. The others would work on until their
next collective, and under NCCL wait there. So a thread on each rank compares notes with the rest.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, Self

import torch
import torch.distributed as dist

_BEAT_SECONDS = 0.25
_GRACE_SECONDS = 30  # to unwind after a failure, as torchrun allows
# A dead process shows at once, by its closed sockets. This is for a machine that falls silent.
_LONGEST_SILENCE = timedelta(minutes=5)
_SIGNALS = signal.SIGINT, signal.SIGTERM


class RankLostError(ConnectionError):
    """Another rank has died, or met an error that is no mistake in the input."""


class _Stopped(BaseException):
    """Unwinds the work after a failure elsewhere."""


class Lifeline:
    """The watch over one block of work.

    Args:
        may_exit: Whether to end the process if the work cannot be unwound.
    """

    def __init__(self, may_exit: bool) -> None:
        self._may_exit = may_exit
        self._group: Any = dist.new_group(backend="gloo", timeout=_LONGEST_SILENCE)
        self._own: BaseException | None = None
        self._failure: BaseException | None = None
        self._done, self._settled = threading.Event(), threading.Event()
        self._working = False
        self._handled_before = sys.exception()
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {number: signal.signal(number, self._stop) for number in _SIGNALS}
        self._thread = threading.Thread(target=self._watch, name="seqprob-lifeline", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *details: object) -> None:
        self._thread.join()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    @contextmanager
    def stoppable(self) -> Iterator[None]:
        """The work itself, in which a failure elsewhere or a signal raises an exception."""
        self._working = True
        try:
            yield
        finally:
            self._working = False

    def finish(self, error: BaseException | None) -> BaseException | None:
        """Say how this rank's work ended. Wait for all, or for a failure, which is returned."""
        if not (isinstance(error, SystemExit) and not error.code):
            self._own = self._own or error
        self._done.set()
        self._settled.wait()
        return self._failure

    def _stop(self, number: int, frame: object) -> None:
        if not self._settled.is_set():
            self._own = self._own or KeyboardInterrupt()
        # A second exception would cut short the removal of temporary files.
        if self._working and sys.exception() is self._handled_before:
            raise _Stopped

    def _watch(self) -> None:
        try:
            self._failure = self._first_failure()
        except RuntimeError:
            self._failure = RankLostError("another rank has died or cannot be reached")
        dist.destroy_process_group(self._group)
        del self._group
        self._settled.set()
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._failure is not None and not self._done.is_set():
            if self._handlers:
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            stuck = not self._done.wait(_BEAT_SECONDS) and time.monotonic() > deadline
            if stuck and self._may_exit:
                reason = str(self._failure) or "interrupted"
                print(f"seqprob: error: {reason}", file=sys.stderr, flush=True)
                os._exit(1)

    def _first_failure(self) -> BaseException | None:
        rank, size = dist.get_rank(), dist.get_world_size()
        while True:
            done, own = self._done.wait(_BEAT_SECONDS), self._own
            notes = torch.tensor([done, size if own is None else rank])
            dist.all_reduce(notes, dist.ReduceOp.MIN, self._group)
            all_done, failed = notes.tolist()
            if all_done or failed < size:
                break
        message = [None if own is None else _portable(own, rank)]
        if failed < size:
            dist.broadcast_object_list(message, failed, self._group)
        with suppress(RuntimeError):  # closing at once could cut off another rank's last message
            dist.barrier(self._group)
        return own if failed == rank else message[0]


def _portable(error: BaseException, rank: int) -> BaseException:
    """A plain exception for the other ranks, as not every class survives pickling."""
    if isinstance(error, OSError) and error.strerror:
        return OSError(error.errno, error.strerror, error.filename)
    for kind in (KeyboardInterrupt, MemoryError, ValueError, OSError):
        if isinstance(error, kind):
            return kind(str(error))
    return RankLostError(f"rank {rank} failed with {type(error).__name__}: {error}")
