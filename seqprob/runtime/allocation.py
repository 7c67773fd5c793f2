"""A limit on what code may allocate, for sizes that come from a file that nobody has checked."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_SIZED = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn)
_CALL = 1 << 14  # what a tensor costs beside its elements, so that endless small layers end too


class AllocationLimit(TorchFunctionMode):
    """Inside this context, asking for new tensors beyond `elements` in all raises `ValueError`."""

    def __init__(self, elements: int) -> None:
        super().__init__()
        self._left = elements

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in _SIZED:
            shape = args[0] if args and isinstance(args[0], Sequence) else args
            self._spend(math.prod(kwargs.get("size", shape)))
        elif function is torch.arange and args:
            start, end, step = (0, args[0], 1) if len(args) == 1 else (*args, 1)[:3]
            self._spend(int((end - start) / step))
        return function(*args, **kwargs)

    def _spend(self, elements: int) -> None:
        self._left -= abs(elements) + _CALL
        if self._left < 0:
            raise ValueError("its settings ask for far larger tensors than it holds")
