"""What an architecture is, and how one is found by its name."""

import inspect
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from torch import Tensor, nn

from seqprob.contracts import State
from seqprob.models.loading import UnknownKindError

_USER = "user:"


class Architecture(nn.Module, ABC):
    """A causal map from embeddings to features of the same width D, which can be resumed.

    A subclass is made as `Subclass(width, layers, dropout, **options)`. Defining it is enough for
    `NeuralLM(architecture=Subclass)` to train, save and load.

    Attributes:
        name: What model files call it. A user's class is "user:" and its own name.
        rate_scale: Its parameters learn at this multiple of the embeddings' rate.
        context_length: How many of the last inputs decide the features, or None if all do.
    """

    _registry: ClassVar[dict[str, type["Architecture"]]] = {}
    name: ClassVar[str]
    rate_scale: float = 1.0
    context_length: int | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not cls.__module__.startswith("seqprob."):
            cls.name = _USER + cls.__name__
        if "name" in vars(cls):
            Architecture._registry[cls.name] = cls

    @staticmethod
    def of(architecture: "str | type[Architecture]") -> "type[Architecture]":
        """The class itself, or the one of that name. Nothing is imported for a name."""
        if isinstance(architecture, type) and issubclass(architecture, Architecture):
            if inspect.isabstract(architecture):
                raise ValueError(f"the architecture {architecture.__name__} lacks start or forward")
            return architecture
        if isinstance(architecture, str) and architecture in Architecture._registry:
            return Architecture._registry[architecture]
        if isinstance(architecture, str) and architecture.startswith(_USER):
            raise UnknownKindError(
                f"a model with the architecture {architecture!r}; "
                "import the code that defines it first"
            )
        names = ", ".join(name for name in Architecture._registry if not name.startswith(_USER))
        raise ValueError(
            f"architecture must be one of {names}, or a subclass of Architecture, "
            f"not {architecture!r}"
        )

    @abstractmethod
    def start(self, batch_size: int) -> State:
        """The memory of B rows before any input: tensors whose first dimension is B."""

    @abstractmethod
    def forward(self, inputs: Tensor, memory: State) -> tuple[Tensor, State]:
        """The features `[B, T, D]` after each of `inputs[B, T, D]`, and the memory at the end."""

    def zeros(self, *shape: int) -> Tensor:
        """Zeros with the parameters' type and device."""
        return next(self.parameters()).new_zeros(shape)
