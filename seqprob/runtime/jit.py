"""How CPU kernels are compiled.

Numba's cache notices edits only in a kernel's own file. After changing a helper that other files
inline, delete the `__pycache__` folders.
"""

from collections.abc import Callable
from typing import Any

import numba

# No "ninf": -inf is an ordinary score. "nnan" and "nsz" let max become one instruction.
FAST_MATH = {"nnan", "nsz", "reassoc", "contract"}

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` without the GIL, cached on disk. Use it bare or with Numba's options."""
    if function is None:
        return lambda function: kernel(function, **options)
    try:
        return numba.njit(function, cache=True, **_OPTIONS, **options)
    except RuntimeError:  # a read-only install with no writable cache folder
        return numba.njit(function, **_OPTIONS, **options)


def inline(function: Callable[..., Any]) -> Any:
    """A helper that is pasted into the kernels that call it."""
    return numba.njit(function, inline="always", **_OPTIONS)
