"""Commands under torchrun: which share their work, and which rank speaks."""

import logging
import os
import stat
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import TYPE_CHECKING

from seqprob.runtime import ranks

if TYPE_CHECKING:
    from jsonargparse import Namespace

SHARED = ("fit ngram", "fit hmm", "fit neural", "fit crf", "eval", "score", "tag")

_log = logging.getLogger("seqprob")


@contextmanager
def on_all_ranks() -> Iterator[None]:
    """`distributed()`, with results, messages and the user's mistakes told by the first rank."""
    if not ranks.launched():
        yield
        return
    from seqprob.runtime.lifeline import RankLostError

    hushed = False
    try:
        with ranks.distributed(), ExitStack() as stack:
            if hushed := ranks.hushed():
                stack.enter_context(_silence())
            yield
    except (ValueError, OSError, MemoryError, KeyboardInterrupt) as error:
        if hushed and not isinstance(error, RankLostError):  # the lost rank may be the first
            sys.exit(130 if isinstance(error, KeyboardInterrupt) else 2)
        raise


@contextmanager
def _silence() -> Iterator[None]:
    level = _log.level
    _log.setLevel(logging.CRITICAL)
    try:
        with (
            open(os.devnull, "w", encoding="utf-8") as nowhere,
            redirect_stdout(nowhere),
            warnings.catch_warnings(action="ignore"),
        ):
            yield
    finally:
        _log.setLevel(level)


def run(prog: str, command: Callable[["Namespace"], None], args: "Namespace") -> None:
    """Run a command on all ranks, or on the first alone if they cannot share it."""
    if ranks.world_size() == 1:
        return command(args)
    if prog.removeprefix("seqprob ") not in SHARED:
        reason = f"`{prog}` does not share its work"
    elif any(ranks.gather(_names_a_pipe(list(args.values())))):
        reason = "standard input or a pipe can be read by one process only"
    else:
        return command(args)
    if ranks.is_first():
        _log.info("%s, so the first rank works alone", reason)
        with ranks.alone():
            command(args)


def _names_a_pipe(value: object) -> bool:
    if isinstance(value, list):
        return any(map(_names_a_pipe, value))
    if not isinstance(value, str):
        return False
    if value in ("-", "/dev/stdin"):
        return True
    return os.path.exists(value) and stat.S_ISFIFO(os.stat(value).st_mode)
