"""Tensors that were counted or estimated rather than trained by gradients."""

from collections.abc import Callable
from typing import Any, Self

from torch import Tensor, nn


class Tables(nn.Module):
    """Named buffers that follow a model to its device but keep their types.

    A parent's `.half()` would round log-probabilities. The sizes depend on the data, so
    `load_state_dict` takes whichever tensors it finds: the owner checks them afterwards.
    """

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__()
        self.training = False
        self.register_buffer("_anchor", Tensor(), persistent=False)  # knows the device when empty
        self.set(**tensors)

    def set(self, **tensors: Tensor) -> None:
        """Replace all the tables, moving the new ones to this device."""
        for name in self.names():
            del self._buffers[name]
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.to(self._anchor.device))

    def names(self) -> list[str]:
        return [name for name in self._buffers if name != "_anchor"]

    def __getattr__(self, name: str) -> Tensor:
        return super().__getattr__(name)  # type: ignore[return-value]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        def move(tensor: Tensor) -> Tensor:
            probe = fn(tensor.new_empty(0))
            return fn(tensor) if probe.dtype == tensor.dtype else tensor.to(probe.device)

        return super()._apply(move, recurse)

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, metadata: dict[str, Any], *args: Any
    ) -> None:
        share = metadata.get("assign_to_params_buffers", False)
        found = {
            key.removeprefix(prefix): tensor if share else tensor.clone()
            for key, tensor in state_dict.items()
            if key.startswith(prefix)
        }
        if found:
            self.set(**found)
