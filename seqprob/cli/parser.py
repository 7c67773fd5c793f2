"""The argument parser."""

import argparse
import math
import re
from typing import Any, NoReturn

from jsonargparse import ArgumentParser, Namespace

from seqprob.runtime.user_code import import_code

_OPTION = re.compile(r"--?[^\W\d][^\s=]*(=|$)")  # unlike -, -0.5 or "- a dash"


class Parser(ArgumentParser):
    """Mistakes become `ValueError`, and `--min-count` is `--min_count`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.setdefault("print_config", None)
        super().__init__(*args, **kwargs)
        self._settings: list[str] = []

    def add_settings(self, model_class: type) -> None:
        """An option for each constructor argument. Their values are gathered in `settings`."""
        skip: set[str | int] = {"vocabulary", "tokenizer"}
        self._settings = self.add_class_arguments(model_class, instantiate=False, skip=skip)

    def parse_command_line(self, argv: list[str]) -> Namespace:
        argv = [re.sub(r"(?<=^--)\w[\w-]*", lambda m: m[0].replace("-", "_"), arg) for arg in argv]
        self._import_user_code(argv)
        args = self.instantiate(self.parse_args(self._positionals_first(argv)))
        args.settings = {name: args[name] for name in self._settings}
        return args

    def _import_user_code(self, argv: list[str]) -> None:
        """Before the other options are parsed, since they may name its classes."""
        help = "A module or .py file that defines your own models."
        self.add_argument("--import", action="append", metavar="MODULE", help=help)
        early = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        early.add_argument("--import", action="append", nargs="?", default=[], dest="names")
        for name in filter(None, early.parse_known_args(argv)[0].names):
            import_code(name)

    def _positionals_first(self, argv: list[str]) -> list[str]:
        """argparse wants them side by side, and jsonargparse has no `parse_intermixed_args`."""
        positionals: list[str] = []
        options: list[str] = []
        owed = 0.0
        for place, arg in enumerate(argv):
            if arg == "--":
                return [*options, arg, *positionals, *argv[place + 1 :]]
            if _OPTION.match(arg):
                options.append(arg)
                owed = self._values_after(arg)
            else:
                (options if owed else positionals).append(arg)
                owed = max(owed - 1, 0)
        return positionals + options

    def _values_after(self, option: str) -> float:
        if "=" in option or re.match("-[^-].", option):  # the value is attached
            return 0
        counts = {name: action.nargs for action in self._actions for name in action.option_strings}
        count = counts.get(option)
        return 1 if count is None else math.inf if isinstance(count, str) else count

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if not self.exit_on_error:  # a parser that jsonargparse made for a nested value
            super().error(message, ex)
        raise ValueError(message)

    def add_flag(self, name: str, help: str) -> None:
        self.add_argument(name, action="store_true", help=help)
