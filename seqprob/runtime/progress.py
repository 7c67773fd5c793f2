"""Progress bars on stderr, shown only on a terminal and only once work has taken a while."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from seqprob.runtime import ranks

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_QUIET_SECONDS = 0.5


@cache
def _display() -> "Progress":
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        Progress,
        TaskProgressColumn,
        TextColumn,
        TimeElapsedColumn,
    )

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(file=sys.stderr),
        transient=True,
        redirect_stdout=False,
    )


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`, which moves a bar toward `total`. Bars may nest."""
    began, done = time.monotonic(), 0.0
    task: TaskID | None = None

    def advance(amount: float) -> None:
        nonlocal done, task
        done += amount
        if task is not None:
            _display().update(task, completed=done)
        elif (
            time.monotonic() - began > _QUIET_SECONDS and sys.stderr.isatty() and not ranks.hushed()
        ):
            task = _display().add_task(description, total=total, completed=int(done))
            _display().start()

    try:
        yield advance
    finally:
        if task is not None:
            _display().remove_task(task)
            if not _display().tasks:
                _display().stop()
