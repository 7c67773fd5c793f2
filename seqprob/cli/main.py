"""Choosing a command, and ending cleanly whatever happens in it."""

import gc
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NoReturn

from seqprob.cli import launch
from seqprob.cli.menu import Menu, choose
from seqprob.runtime.terminal import printable

COMMANDS: Menu = {
    "compare": ("compare", "fit several language models on one text and tabulate them"),
    "fit": ("fit", "fit a model and save it"),
    "eval": ("evaluate", "measure a saved model on a test file"),
    "score": ("score", "give the log-probability of each line, or of each token"),
    "generate": ("generate", "draw sentences from a model, or search for the likeliest"),
    "predict": ("predict", "suggest the next word, complete one, or fill a gap"),
    "rescore": ("rescore", "re-rank a recogniser's n-best lists"),
    "correct": ("correct", "correct spelling in context"),
    "tag": ("tag", "tag a text with a saved tagger"),
    "inspect": ("inspect", "describe a saved model"),
    "convert": ("convert", "change an n-gram model's format, prune it or quantise it"),
    "interpolate": ("interpolate", "merge n-gram models into one"),
    "mix": ("mix", "mix models of any kind, with weights learned on held-out text"),
    "classes": ("classes", "cluster words, or write a class model's classes"),
    "embeddings": ("embeddings", "explore or export a neural model's word vectors"),
}

USER_ERROR = 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run `seqprob` with these arguments, and return its exit status."""
    try:
        with _messages_on_stderr(), launch.on_all_ranks():
            try:
                _run(list(sys.argv[1:] if argv is None else argv))
            except SystemExit:  # after --help
                sys.stdout.flush()
                raise
            sys.stdout.flush()
    except BrokenPipeError:  # the reader has all that it wants
        return 141
    except KeyboardInterrupt:
        _say("interrupted")
        return 130
    except (ValueError, OSError, MemoryError) as error:
        _say(f"error: {_cause(error)}")
        return USER_ERROR
    return 0


def program() -> NoReturn:
    """`main` as a whole process."""
    gc.set_threshold(100_000)  # torch makes so many objects that collecting slows its import
    if not isinstance(sys.stdout, io.TextIOWrapper):  # it was closed
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    status = main()
    try:
        sys.stdout.flush()
    except OSError:  # `main` has dealt with it, and Python would report it again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)


def _run(argv: list[str]) -> None:
    if argv == ["--version"]:
        from importlib.metadata import version

        print("seqprob", version("seqprob"))
        return
    prog, module, description, argv = choose("seqprob", "COMMAND", COMMANDS, argv)
    command = import_module(f"seqprob.cli.{module}")
    if hasattr(command, "KINDS"):
        prog, kind, description, argv = choose(prog, "KIND", command.KINDS, argv)
        command = command.for_kind(kind)
    from seqprob.cli.parser import Parser

    parser = Parser(prog=prog, description=f"{description[0].upper()}{description[1:]}.")
    command.add_arguments(parser)
    launch.run(prog, command.run, parser.parse_command_line(argv))


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return " ".join(line.strip() for line in str(error).splitlines())


def _say(message: str) -> None:
    print(f"seqprob: {printable(message)}", file=sys.stderr)


class _Status(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage())


@contextmanager
def _messages_on_stderr() -> Iterator[None]:
    """One line for each warning and status message. Being killed unwinds as Ctrl-C does, so that
    temporary files are removed."""

    def show(message: Warning | str, *details: Any) -> None:
        _say(f"warning: {message}")

    logger, handler = logging.getLogger("seqprob"), _Status()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    on_kill = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show  # type: ignore[assignment]
            yield
    finally:
        signal.signal(signal.SIGTERM, on_kill)
        logger.removeHandler(handler)
