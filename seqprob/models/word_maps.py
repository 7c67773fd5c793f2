"""A model's words among those of a wider vocabulary."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from seqprob.data import Packed, Vocabulary
from seqprob.runtime import memory


class WordMap:
    """Lets a model serve V words, by dividing `<unk>`'s mass among that and the words it lacks.

    Args:
        own: The model's vocabulary.
        places: `[len(own)]`, int32: its words' ids among the V, as `Vocabulary.union` gives them.
        size: V.

    Attributes:
        ids: `[V]`, int32: the model's id for each word.
        shares: `[V]`: what to add to the model's log-probability of that id.
        same: Whether the two vocabularies number the same words alike.
    """

    def __init__(self, own: Vocabulary, places: Tensor, size: int) -> None:
        numbers = torch.arange(len(own), dtype=torch.int32, device=places.device)
        self.own, self.same = own, size == len(own) and torch.equal(places, numbers)
        self.ids = places.new_full((size,), own.unk_id)
        self.ids[places] = numbers
        self.shares = (self.ids == own.unk_id).float() * -math.log(size - len(own) + 1)

    def own_ids(self, ids: Tensor) -> Tensor:
        """`ids`, of any shape, as the model numbers them."""
        return ids if self.same else self.ids[ids].to(ids.dtype)

    def own_sentences(self, sentences: Packed) -> Packed:
        if self.same:
            return sentences
        return replace(sentences, ids=memory.gather(self.ids, sentences.ids))

    def divide(self, log_probs: Tensor, ids: Tensor) -> Tensor:
        """The log-probabilities of `ids`, from the model's for `own_ids(ids)`."""
        return log_probs if self.same else log_probs + self.shares[ids]

    def spread(self, log_probs: Tensor) -> Tensor:
        """`[B, V]` from the model's `[B, len(own)]`."""
        return log_probs if self.same else log_probs.index_select(1, self.ids) + self.shares
