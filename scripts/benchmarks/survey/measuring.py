"""One job on one text, at sizes that grow tenfold, in a process of its own. Linux only."""

import ctypes
import gc
import multiprocessing
import re
import resource
import signal
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from ..harness import Setup
from .inputs import TEXTS, Inputs, NotApplicableError
from .jobs import JOBS

TINY = 100


class Cost(NamedTuple):
    words: int
    seconds: float
    """Of the processor."""
    megabytes: float
    """The peak, beyond what the process held before."""


@dataclass
class Result:
    job: str
    text: str
    costs: list[Cost] = field(default_factory=list)
    failure: str = ""


class Limits(NamedTuple):
    words: int
    patience: float
    """The text stops growing once the job takes this many seconds more than at first."""


def survey(setup: Setup, job: str, text: str, limits: Limits) -> Result:
    context, result = multiprocessing.get_context("fork"), Result(job, text)
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_grow, args=(setup, job, text, limits, theirs))
    child.start()
    theirs.close()
    try:
        while isinstance(message := ours.recv(), Cost):
            result.costs.append(message)
        result.failure = message
    except EOFError:
        child.join()
        timed_out = child.exitcode == -signal.SIGPROF
        result.failure = "too slow" if timed_out else f"exit code {child.exitcode}"
    child.join()
    return result


def _grow(setup: Setup, job: str, text: str, limits: Limits, parent: Connection) -> None:
    costs: list[Cost] = []
    try:
        JOBS[job](Inputs(setup, text, TINY))()  # a forked process maps its libraries' pages anew
        words, most, patience = TINY, min(limits.words, TEXTS[text]), limits.patience
        while words <= most and (not costs or costs[-1][1] - costs[0][1] < patience):
            run = JOBS[job](Inputs(setup, text, words))
            costs.append(Cost(words, *_measure(run, 3 + 40 * patience)))
            parent.send(costs[-1])
            words *= 10
        parent.send("")
    except NotApplicableError:
        parent.send("")
    except Exception as error:
        parent.send(f"{type(error).__name__}: {error}")


def _measure(run: Callable[[], object], limit: float) -> tuple[float, float]:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the job would reuse freed memory unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _peak()
    signal.setitimer(signal.ITIMER_PROF, limit)
    began = _processor_seconds()
    run()
    took = _processor_seconds() - began
    signal.setitimer(signal.ITIMER_PROF, 0)
    return took, max(_peak() - before, 0)


def _processor_seconds() -> float:
    """`time.process_time` moves only at the kernel's ticks while a timer is set."""
    return sum(resource.getrusage(resource.RUSAGE_SELF)[:2])


def _peak() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3
