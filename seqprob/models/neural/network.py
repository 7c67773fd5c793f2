"""Embeddings, an architecture and the output layer, joined."""

import torch
from torch import Tensor, nn

from seqprob.contracts import State
from seqprob.data import Packed, Vocabulary
from seqprob.models.neural.adaptive import AdaptiveLayers
from seqprob.models.neural.architectures import Architecture
from seqprob.models.neural.dropout import drop_units, dropout_mask
from seqprob.models.neural.plan import Plan
from seqprob.models.neural.word_layers import WordLayers

_SLICE_EVENTS = 1 << 14


class Network(nn.Module):
    """All the parameters of a neural language model.

    Its first input is `<s>`, or `</s>` for an unknown past. After that a `</s>` is read as the
    `<s>` of the next sentence.
    """

    def __init__(self, vocabulary: Vocabulary, body: Architecture, plan: Plan, tied: bool) -> None:
        super().__init__()
        self.size, self.bos_id, self.eos_id = len(vocabulary), vocabulary.bos_id, vocabulary.eos_id
        self.words: WordLayers | AdaptiveLayers
        if plan.cutoffs:
            self.words = AdaptiveLayers(self.size, plan.width, self.bos_id, tied, plan.cutoffs)
        else:
            self.words = WordLayers(self.size, plan.width, self.bos_id, tied)
        self.body, self.dropout, self.embedding_dropout = body, plan.dropout, plan.embedding_dropout

    def forward(
        self, ids: Tensor, memory: State | None = None, opening: Tensor | None = None
    ) -> tuple[Tensor, State]:
        """The features `[B, T, D]` after each of `ids[B, T]`, and the memory at the end.

        `opening[B]` marks the rows whose `memory` is that of the start.
        """
        ends = ids == self.eos_id
        if memory is None:
            memory, ends[:, 0] = self.body.start(len(ids)), False
        elif opening is not None:
            ends[:, 0] &= ~opening
        ids = ids.masked_fill(ends, self.bos_id)
        inputs = self.words.embed(ids)
        if self.training and self.embedding_dropout:  # of whole words (Gal and Ghahramani 2016)
            mask = dropout_mask(inputs.new_empty(self.size, 1), self.embedding_dropout)
            inputs = inputs * mask[ids]
        return self.body(self.drop(inputs), memory)

    def drop(self, values: Tensor) -> Tensor:
        return drop_units(values, self.dropout * self.training)

    def log_probs(self, rows: Packed, memory: State | None = None) -> tuple[Tensor, State | None]:
        """That of each id after a row's first, end to end, and the memory after the longest rows.

        Long rows are read in slices, so without gradients the memory used does not grow with them.
        """
        ids, steps, slices = rows.padded(-1), max(1, _SLICE_EVENTS // len(rows)), []
        for inputs, targets in zip(
            ids[:, :-1].split(steps, 1), ids[:, 1:].split(steps, 1), strict=True
        ):
            features, memory = self(inputs.clamp(min=0), memory)
            real = targets >= 0
            values = self.words.log_probs(self.drop(features)[real], targets[real])
            slices.append(values.new_zeros(real.shape).masked_scatter(real, values))
        return torch.cat(slices, 1)[ids[:, 1:] >= 0], memory
