"""The networks between the embeddings and the output layer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn

from seqprob.contracts import State


class Architecture(nn.Module, ABC):
    """A causal map from embeddings to features of the same width D, which can be resumed."""

    @abstractmethod
    def start(self, batch_size: int) -> State:
        """The memory of B rows before any input."""

    @abstractmethod
    def forward(self, inputs: Tensor, memory: State) -> tuple[Tensor, State]:
        """The features `[B, T, D]` after each of `inputs[B, T, D]`, and the memory at the end."""


class LSTM(Architecture):
    """Hochreiter and Schmidhuber (1997), with dropout between layers (Zaremba et al. 2014)."""

    def __init__(self, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, width, layers, batch_first=True, dropout=dropout * (layers > 1))

    def start(self, batch_size: int) -> State:
        shape = (batch_size, self.lstm.num_layers, self.lstm.hidden_size)
        zeros = next(self.parameters()).new_zeros(shape)
        return zeros, zeros

    def forward(self, inputs: Tensor, memory: State) -> tuple[Tensor, State]:
        with _without_cudnn() if inputs.is_cuda and not self.training else nullcontext():
            features, memory = self.lstm(inputs, _swap_batch_and_layer(memory))
        return features, _swap_batch_and_layer(memory)


ARCHITECTURES: dict[str, Callable[[int, int, float], Architecture]] = {"lstm": LSTM}
"""Each is made from (width, layers, dropout)."""


def _swap_batch_and_layer(memory: State) -> State:
    return tuple(part.transpose(0, 1).contiguous() for part in memory)


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """cuDNN's recurrent layers have no backward pass in eval mode, and round to TF32."""
    enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = enabled
