"""Embeddings, an architecture and the output layer, joined."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqprob.contracts import State
from seqprob.models.neural.architectures import Architecture
from seqprob.models.neural.word_layers import WordLayers

_SLICE_EVENTS = 1 << 14


class Network(nn.Module):
    """All the parameters of a neural language model."""

    def __init__(self, words: WordLayers, body: Architecture, dropout: float) -> None:
        super().__init__()
        self.words, self.body, self.dropout = words, body, dropout

    def forward(self, ids: Tensor, memory: State | None = None) -> tuple[Tensor, State]:
        """The features `[B, T, D]` after each of `ids[B, T]`, and the memory at the end."""
        memory = self.body.start(len(ids)) if memory is None else memory
        features, memory = self.body(self._drop(self.words.embed(ids)), memory)
        return self._drop(features), memory

    def log_probs(self, rows: Tensor) -> Tensor:
        """`[B, T]`: that of each id after the first in `rows[B, T + 1]`, and 0 at a padding of -1.

        Long rows are read in slices, so without gradients the memory used does not grow with T.
        """
        steps, memory, slices = max(1, _SLICE_EVENTS // len(rows)), None, []
        for inputs, targets in zip(
            rows[:, :-1].split(steps, 1), rows[:, 1:].split(steps, 1), strict=True
        ):
            features, memory = self(inputs.clamp(min=0), memory)
            real = targets >= 0
            values = self.words.log_probs(features[real], targets[real])
            slices.append(values.new_zeros(real.shape).masked_scatter(real, values))
        return torch.cat(slices, 1)

    def _drop(self, values: Tensor) -> Tensor:
        """Dropout with one mask for all the steps of a row (Gal and Ghahramani 2016)."""
        if not self.training:
            return values
        return values * F.dropout(torch.ones_like(values[:, :1]), self.dropout)
