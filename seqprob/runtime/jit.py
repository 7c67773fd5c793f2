"""How CPU kernels are compiled.

Numba's cache notices edits only in a kernel's own file. After changing a helper that other files
inline, delete the `__pycache__` folders.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache

# No "ninf": -inf is an ordinary score. "nnan" and "nsz" let max become one instruction.
FAST_MATH = {"nnan", "nsz", "reassoc", "contract"}

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Cache(FunctionCache):
    """What `cache=True` gives, but a full disk or another user's files only cost a compilation."""

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(*arguments)

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError):
            super().save_overload(*arguments)


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` without the GIL, cached on disk. Use it bare or with Numba's options."""
    if function is None:
        return lambda function: kernel(function, **options)
    compiled = numba.njit(function, **_OPTIONS, **options)
    with suppress(RuntimeError):  # a read-only install with no writable cache folder
        compiled._cache = _Cache(function)
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """A helper that is pasted into the kernels that call it."""
    return numba.njit(function, inline="always", **_OPTIONS)
