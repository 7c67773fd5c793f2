"""Choosing among the words of classes without listing all the words."""

import math

import torch
from torch import Tensor

from seqprob.ops.segments import best_first_by_group, offsets_of


class SortedMembers:
    """The words by class, the likeliest first, from `classes[V]` and `log_probs[V]`."""

    def __init__(self, classes: Tensor, log_probs: Tensor) -> None:
        self.source = log_probs
        self.ids = best_first_by_group(log_probs, classes)
        self.log_probs = log_probs[self.ids]
        self.first = offsets_of(torch.bincount(classes))
        self.mass_before = offsets_of(self.log_probs.double().exp())

    def draw(self, classes: Tensor, generator: torch.Generator | None) -> Tensor:
        """`[B]`: a word of each of `classes[B]`."""
        begin, end = self.first[classes], self.first[classes + 1]
        low, high = self.mass_before[begin], self.mass_before[end]
        draws = torch.rand(len(low), generator=generator, dtype=low.dtype, device=low.device)
        places = torch.searchsorted(self.mass_before, low.lerp(high, draws), right=True) - 1
        return self.ids[places.clamp(begin, end - 1)]

    def top_k(self, of_classes: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The best words' log-probabilities and ids `[B, k]`, given the classes' `[B, C]`.

        They are among the first k words of the k classes whose first words are best.
        """
        leaders = of_classes + self.log_probs[self.first[:-1]]
        classes = leaders.topk(min(k, leaders.shape[1])).indices
        places = self.first[classes][..., None] + torch.arange(k, device=classes.device)
        outside = places >= self.first[classes + 1][..., None]
        places = places.masked_fill_(outside, 0)
        scores = of_classes.gather(1, classes)[..., None] + self.log_probs[places]
        # An impossible word still comes before a place that holds none.
        lowest = torch.finfo(scores.dtype).min
        best = scores.clamp(min=lowest).masked_fill_(outside, -math.inf).flatten(1).topk(k).indices
        return scores.flatten(1).gather(1, best), self.ids[places.flatten(1).gather(1, best)]
