"""Picking a subcommand before anything heavy is imported, so that `--help` is quick."""

import sys
from collections.abc import Mapping

Menu = Mapping[str, tuple[str, str]]
"""For each subcommand: what it stands for, and what it does."""


def choose(prog: str, slot: str, menu: Menu, argv: list[str]) -> tuple[str, str, str, list[str]]:
    """The longer program name, the chosen entry's two parts, and the remaining arguments."""
    if argv[:1] in (["-h"], ["--help"]):
        width = max(map(len, menu))
        print(f"usage: {prog} {slot} [options]\n")
        for name, (_, summary) in menu.items():
            print(f"  {name:{width}}  {summary}")
        print(f"\n`{prog} {slot} --help` lists the options.")
        sys.exit(0)
    if not argv or argv[0] not in menu:
        problem = f"unknown {slot.lower()} {argv[0]!r}" if argv else f"no {slot.lower()} was given"
        raise ValueError(f"{problem}; choose from {', '.join(menu)}")
    return f"{prog} {argv[0]}", *menu[argv[0]], argv[1:]
