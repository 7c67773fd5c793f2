"""What the commands that answer line by line share."""

from collections.abc import Iterator
from typing import TypeVar

from seqprob.cli import options
from seqprob.cli.parser import Parser
from seqprob.data import TextFiles

Block = TypeVar("Block")


def add_input(parser: Parser) -> None:
    parser.add_argument(
        "files", nargs="*", default=["-"], help=f"{options.TEXT_HELP} By default, stdin."
    )


def require_some(blocks: Iterator[Block], source: TextFiles) -> Iterator[Block]:
    """The same blocks. An empty file is a mistake, though a pipe may have nothing to pass on."""
    empty = True
    for block in blocks:
        empty = False
        yield block
    if empty and source.files != ["-"]:
        raise ValueError(f"{source.name} is empty")
