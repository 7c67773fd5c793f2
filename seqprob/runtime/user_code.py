"""Importing the code that a user names on the command line or in an experiment file."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches


@contextmanager
def importing_from(folder: str = os.curdir) -> Iterator[None]:
    """Find modules in this folder too. It comes last, so its files hide no installed package."""
    sys.path.append(path := os.path.abspath(os.path.expanduser(folder)))
    invalidate_caches()
    try:
        yield
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(path)]


def import_code(name: str) -> None:
    """Import a module that is installed or in the working folder, or a `.py` file."""
    is_file = name.endswith(".py")
    folder, module = os.path.split(name.removesuffix(".py")) if is_file else (os.curdir, name)
    try:
        with importing_from(folder):
            found = getattr(import_module(module), "__file__", None)
    except Exception as error:  # the user's code may fail in any way
        raise ValueError(f"cannot import {name}: {type(error).__name__}: {error}") from error
    if is_file and not (found and os.path.samefile(found, os.path.expanduser(name))):
        raise ValueError(f"cannot import {name}: another module is called {module}; rename it")
