"""Recurrent networks, with dropout between layers and on the recurrent weights."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqprob.contracts import State
from seqprob.models.neural.architectures.base import Architecture
from seqprob.models.neural.dropout import drop, drop_units
from seqprob.runtime.checks import check_integer, check_number


class Recurrent(Architecture):
    """Layers of one of torch's recurrent modules. The last has the embeddings' width.

    Args:
        hidden: The size of the other layers; by default `width`.
        weight_drop: The share of the recurrent weights that each training batch goes without
            (Merity et al. 2018); by default `dropout`.
        layer_dropout: The share of units dropped between layers; by default `dropout`.
    """

    layer_class: Any
    memory_parts: int

    def __init__(
        self,
        width: int,
        layers: int,
        dropout: float,
        hidden: int | None = None,
        weight_drop: float | None = None,
        layer_dropout: float | None = None,
    ) -> None:
        super().__init__()
        hidden = width if hidden is None else hidden
        self.weight_drop = dropout if weight_drop is None else weight_drop
        self.dropout = dropout if layer_dropout is None else layer_dropout
        check_number("layer_dropout", self.dropout, 0, 1, closed=True)
        check_integer("hidden", hidden, 1, 1 << 14)
        check_number("weight_drop", self.weight_drop, 0, 1, closed=True)
        self.sizes = [hidden] * (layers - 1) + [width]
        self.layers = nn.ModuleList(self.layer_class(*p) for p in pairwise([width, *self.sizes]))

    def start(self, batch_size: int) -> State:
        return (self.zeros(batch_size, sum(self.sizes)),) * self.memory_parts

    def forward(self, inputs: Tensor, memory: State) -> tuple[Tensor, State]:
        starts = zip(*(part[None].split(self.sizes, 2) for part in memory), strict=True)
        ends = []
        for number, (layer, start) in enumerate(zip(self.layers, starts, strict=True)):
            inputs = drop_units(inputs, self.dropout * (self.training and number > 0))
            inputs, *end = self._run(layer, inputs, [part.contiguous() for part in start])
            ends.append(end)
        return inputs, tuple(torch.cat(parts, 2)[0] for parts in zip(*ends, strict=True))

    def _run(self, layer: Any, inputs: Tensor, start: list[Tensor]) -> tuple[Tensor, ...]:
        """What the layer's own forward would give, but with weights that may be dropped."""
        recurrent = drop(layer.weight_hh_l0, self.weight_drop * self.training)
        weights = [layer.weight_ih_l0, recurrent, layer.bias_ih_l0, layer.bias_hh_l0]
        # Cast here, or torch would choose oneDNN even on a CPU where that lacks half precision.
        if torch.is_autocast_enabled(inputs.device.type):
            inputs = inputs.to(torch.get_autocast_dtype(inputs.device.type))
        start, weights = ([part.to(inputs.dtype) for part in parts] for parts in (start, weights))
        how = {"has_biases": True, "num_layers": 1, "dropout": 0.0, "train": self.training}
        how |= {"bidirectional": False, "batch_first": True}
        with _cudnn(self.training) if inputs.is_cuda else nullcontext():
            if isinstance(layer, nn.LSTM):
                return torch.lstm(inputs, start, weights, **how)  # type: ignore[call-overload]
            return torch.rnn_tanh(inputs, start[0], weights, **how)  # type: ignore[call-overload]


class Elman(Recurrent):
    """h = tanh(U x + W h), as in Mikolov et al. (2010), and a linear map to the embeddings."""

    name = "rnn"
    layer_class, memory_parts = nn.RNN, 1
    rate_scale = 0.25

    def __init__(
        self,
        width: int,
        layers: int,
        dropout: float,
        hidden: int | None = None,
        weight_drop: float | None = None,
        layer_dropout: float | None = None,
    ) -> None:
        super().__init__(width, layers, dropout, hidden, weight_drop, layer_dropout)
        self.output = nn.Linear(width, width, bias=False)

    def forward(self, inputs: Tensor, memory: State) -> tuple[Tensor, State]:
        hidden, memory = super().forward(inputs, memory)
        return self.output(hidden), memory


class LSTM(Recurrent):
    """Hochreiter and Schmidhuber (1997).

    Args:
        weight_drop: By default twice `dropout`, up to a half.
        direct: Add to the output h a layer that also sees the input x: h + GELU(W [h; x] + b).
            The cells then need not carry the last word (Oliva and Lago-Fernández 2021).
    """

    name = "lstm"
    layer_class, memory_parts = nn.LSTM, 2

    def __init__(
        self,
        width: int,
        layers: int,
        dropout: float,
        hidden: int | None = None,
        weight_drop: float | None = None,
        layer_dropout: float | None = None,
        direct: bool = False,
    ) -> None:
        weight_drop = min(2 * dropout, 0.5) if weight_drop is None else weight_drop
        super().__init__(width, layers, dropout, hidden, weight_drop, layer_dropout)
        if not isinstance(direct, bool):
            raise ValueError(f"direct must be true or false, not {direct!r}")
        self.direct = _SlowLinear(2 * width, width) if direct else None

    def forward(self, inputs: Tensor, memory: State) -> tuple[Tensor, State]:
        hidden, memory = super().forward(inputs, memory)
        if self.direct is not None:
            hidden = hidden + F.gelu(self.direct(torch.cat([hidden, inputs], 2)))
        return hidden, memory


class _SlowLinear(nn.Linear):
    rate_scale = 0.25


@contextmanager
def _cudnn(training: bool) -> Iterator[None]:
    """Use cuDNN only in a fit: its layers round to TF32, and have no backward pass in eval mode."""
    validating = torch.is_autocast_enabled() and not torch.is_grad_enabled()
    enabled = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = enabled and (training or validating)
    try:
        with warnings.catch_warnings():  # dropped weights are a copy in any case
            warnings.filterwarnings("ignore", "RNN module weights are not part of single")
            yield
    finally:
        torch.backends.cudnn.enabled = enabled
