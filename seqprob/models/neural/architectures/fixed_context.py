"""Networks that see a fixed number of the last words."""

from abc import abstractmethod

import torch
from torch import Tensor, nn

from seqprob.contracts import State
from seqprob.models.neural.architectures.base import Architecture
from seqprob.models.neural.dropout import drop
from seqprob.runtime.checks import check_integer


class FixedContext(Architecture):
    """A function of the last `context` embeddings. Those before the first input are zeros."""

    context_length: int

    def __init__(self, width: int, context: int) -> None:
        super().__init__()
        check_integer("context", context, 1, 1 << 10)
        self.width, self.context_length = width, context

    def start(self, batch_size: int) -> State:
        return (self.zeros(batch_size, self.context_length - 1, self.width),)

    def forward(self, inputs: Tensor, memory: State) -> tuple[Tensor, State]:
        seen, steps = torch.cat([*memory, inputs], 1), inputs.shape[1]
        contexts = torch.cat([seen[:, i : i + steps] for i in range(self.context_length)], 2)
        return self.combine(contexts), (seen[:, steps:],)

    @abstractmethod
    def combine(self, contexts: Tensor) -> Tensor:
        """`[B, T, D]` from `contexts[B, T, context * D]`, in which the oldest word comes first."""


class LogBilinear(FixedContext):
    """The sum of the context's embeddings, each times its own matrix (Mnih and Hinton 2007)."""

    name = "lbl"
    rate_scale = 0.125

    def __init__(self, width: int, layers: int, dropout: float, context: int = 5) -> None:
        super().__init__(width, context)
        if layers != 1:
            raise ValueError("layers must be 1 for the log-bilinear model, which is linear")
        self.positions = nn.Linear(context * width, width, bias=False)

    def combine(self, contexts: Tensor) -> Tensor:
        return self.positions(contexts)


class FeedForward(FixedContext):
    """Layers of `hidden` tanh units over the context's embeddings (Bengio et al. 2003)."""

    name = "feedforward"
    rate_scale = 0.25

    def __init__(
        self, width: int, layers: int, dropout: float, context: int = 5, hidden: int | None = None
    ) -> None:
        super().__init__(width, context)
        hidden = width if hidden is None else hidden
        check_integer("hidden", hidden, 1, 1 << 14)
        sizes = [context * width] + [hidden] * (layers - 1)
        self.layers = nn.ModuleList(nn.Linear(size, hidden) for size in sizes)
        self.output, self.dropout = nn.Linear(hidden, width, bias=False), dropout

    def combine(self, contexts: Tensor) -> Tensor:
        for number, layer in enumerate(self.layers):
            contexts = layer(drop(contexts, self.dropout * (self.training and number > 0))).tanh()
        return self.output(contexts)
