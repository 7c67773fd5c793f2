"""Package attributes that are imported on first use, so that `--help` need not load torch."""

import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any


def lazy_exports(
    package: str, exports: Mapping[str, Sequence[str]]
) -> tuple[Callable[[str], Any], list[str]]:
    """A package's `__getattr__` and `__all__`, from the names that each submodule provides."""
    homes = {name: module for module, names in exports.items() for name in names}

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{homes[name]}")
        value = (
            module if homes[name] == name and hasattr(module, "__path__") else vars(module)[name]
        )
        setattr(sys.modules[package], name, value)
        return value

    return get, sorted(homes)
