"""A Transformer whose window slides, so that it reads text of any length."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqprob.contracts import State
from seqprob.models.neural.architectures.base import Architecture
from seqprob.models.neural.dropout import drop_units
from seqprob.runtime.checks import check_integer

_CHUNK_STEPS = 128
_INPUT_GAIN = 4.0


class Transformer(Architecture):
    """Vaswani et al. (2017), normalised before each sublayer.

    Each layer attends to the last `context` positions. Distance lowers a score, at another rate
    in each head (Press et al. 2022), and nothing else marks a position. The memory holds the
    window's keys and values, the newest first, and which of its places are filled.

    Args:
        heads: By default 8, or as many as divide the width.
        hidden: The size of the feed-forward sublayers; by default 2 * width.
    """

    name = "transformer"
    rate_scale = 0.125

    def __init__(
        self,
        width: int,
        layers: int,
        dropout: float,
        context: int = 64,
        heads: int | None = None,
        hidden: int | None = None,
    ) -> None:
        super().__init__()
        heads = math.gcd(width, 8) if heads is None else heads
        hidden = 2 * width if hidden is None else hidden
        for name, size in (("context", context), ("heads", heads), ("hidden", hidden)):
            check_integer(name, size, 1, 1 << 16)
        if width % heads:
            raise ValueError(f"heads must divide the width, {width}, and {heads} does not")
        self.width, self.context, self.heads = width, context, heads
        self.blocks = nn.ModuleList(_Block(width, heads, hidden, dropout) for _ in range(layers))
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width, bias=False))

    def start(self, batch_size: int) -> State:
        empty = self.zeros(batch_size, 0, 2 * self.width)
        return self.zeros(batch_size, 0).bool(), *[empty] * len(self.blocks)

    def forward(self, inputs: Tensor, memory: State) -> tuple[Tensor, State]:
        filled, *pasts = (part.flip(1) for part in memory)
        features = []
        for values in (inputs * _INPUT_GAIN).split(_CHUNK_STEPS, 1):
            filled = F.pad(filled, (0, values.shape[1]), value=True)
            bias, stale = self._bias(filled, values), max(filled.shape[1] - self.context + 1, 0)
            for number, block in enumerate(self.blocks):
                values, seen = block(values, pasts[number], bias)
                pasts[number] = seen[:, stale:]
            filled = filled[:, stale:]
            features.append(self.output(values))
        return torch.cat(features, 1), tuple(part.flip(1) for part in (filled, *pasts))

    def _bias(self, filled: Tensor, values: Tensor) -> Tensor:
        """`[B, heads, T, S]`: what the last T of S positions add to their scores of all S."""
        places = torch.arange(filled.shape[1], device=filled.device)
        distances = places[-values.shape[1] :, None] - places
        slopes = 2 ** (torch.arange(self.heads, device=filled.device) * (-6 / self.heads))
        visible = (distances >= 0) & (distances < self.context) & filled[:, None, None]
        return (-slopes[:, None, None] * distances).to(values.dtype).where(visible, -math.inf)


class _Block(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.width, self.heads, self.dropout = width, heads, dropout
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width)
        )

    def forward(self, values: Tensor, past: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """The new `values[B, T, D]`, and `past[B, S - T, 2 * D]` with their keys and values."""
        queries, own = self.project(values).split([self.width, 2 * self.width], 2)
        seen, rate = torch.cat([past, own], 1), self.dropout * self.training
        parts = (queries, *seen.to(own.dtype).chunk(2, 2))
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(query, key, value, bias)
        values = values + drop_units(self.merge(attended.transpose(1, 2).flatten(2)), rate)
        return values + drop_units(self.feed_forward(values), rate), seen
