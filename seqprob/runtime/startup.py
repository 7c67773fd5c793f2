"""Whether to load the compiled kernels yet. That takes 0.6 s, which is more than a small job."""

import sys

_PATIENCE = 0.2  # seconds

_spent = 0.0


def kernel_pays(plain_seconds: float) -> bool:
    """Whether to run a kernel, in place of plain code that takes about this long.

    Plain code runs until it would have cost a third of the loading in all. The two must give the
    same bits, since which of them runs depends on what the process did before.
    """
    global _spent
    _spent += plain_seconds
    return _spent > _PATIENCE or "numba" in sys.modules
