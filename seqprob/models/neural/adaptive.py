"""Word layers for a large vocabulary, in which rarer words have shorter vectors."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from seqprob.models.neural.word_layers import TrainingLoss, WordLayers

_NARROWING, _NARROWEST = 4, 8


class AdaptiveLayers(nn.Module):
    """The adaptive softmax (Grave et al. 2017), with inputs to match (Baevski and Auli 2019).

    `cutoffs` divide the words, by their rank in frequency, into a head and bands. The head is a
    softmax over its own words and the bands, and a band is one over its words, so that
    P(w) = P(band) P(w | band) sums to 1. Each band has a quarter of the width of the one before.

    Attributes:
        ranks: `[V]`: each id's rank. `<s>` is first, as the commonest input.
    """

    ranks: Tensor

    def __init__(
        self, size: int, width: int, bos_id: int, tied: bool, cutoffs: Sequence[int]
    ) -> None:
        super().__init__()
        self.bos_id, self.head_words = bos_id, cutoffs[0]
        self.bounds = list(pairwise([*cutoffs, size]))
        self.head = WordLayers(cutoffs[0] + len(cutoffs), width, 0, tied)
        self.bands, self.projections = nn.ModuleList(), nn.ParameterList()
        for low, high in self.bounds:
            narrow = max(width // _NARROWING ** (len(self.bands) + 1), min(width, _NARROWEST))
            self.bands.append(WordLayers(high - low, narrow, None, tied))
            self.projections.append(torch.randn(narrow, width) / narrow**0.5)
        self.register_buffer("ranks", torch.arange(size))

    def check(self) -> None:
        """Raise `ValueError` unless loaded ranks are safe to index with."""
        every = torch.arange(len(self.ranks), device=self.ranks.device)
        ordered = self.ranks.dtype == every.dtype and self.ranks.sort().values.equal(every)
        if not ordered or self.ranks[self.bos_id]:
            raise ValueError("the words' ranks are not an order of the vocabulary")

    def embed(self, ids: Tensor) -> Tensor:
        """`[..., D]` for int64 `ids[...]`."""
        ranks = self.ranks[ids.flatten()]
        vectors = self.head.embed(ranks.clamp(max=self.head_words))
        for band, projection, rows, within in self._members(ranks):
            vectors.index_copy_(0, rows, (band.embed(within) @ projection).to(vectors.dtype))
        return vectors.unflatten(0, ids.shape)

    def prepare(self, counts: Tensor, candidates: int) -> TrainingLoss:
        """Rank the words by `counts[V]`, and do as `WordLayers.prepare` in each softmax."""
        keys = counts.clone()
        keys[self.bos_id] = torch.inf
        order = keys.argsort(descending=True, stable=True)
        self.ranks.copy_(order.argsort())
        head, *bands = counts[order].tensor_split([low for low, _ in self.bounds])
        head = torch.cat([head, torch.stack([band.sum() for band in bands])])
        layers: list[Any] = [self.head, *self.bands]
        losses = [
            layer.prepare(n, candidates) for layer, n in zip(layers, [head, *bands], strict=True)
        ]
        return lambda features, targets: self._add_levels(losses, features, targets)

    def distribution(self, features: Tensor) -> Tensor:
        """`[N, V]`: every word's log-probability given `features[N, D]`, in float32 or better."""
        head = self.head.distribution(features)
        bands: Any = zip(self.bands, self.projections, head[:, self.head_words :].T, strict=True)
        parts = [band.distribution(features @ to.T) + gate[:, None] for band, to, gate in bands]
        ranked = torch.cat([head[:, : self.head_words], *parts], 1)
        return ranked.gather(1, self.ranks.expand_as(ranked))

    def log_probs(self, features: Tensor, targets: Tensor) -> Tensor:
        """`[N]`: that of each of `targets[N]`. A row is scored in the head and one band at most."""
        layers: list[Any] = [self.head, *self.bands]
        return self._add_levels([layer.log_probs for layer in layers], features, targets)

    def _add_levels(self, scores: list[TrainingLoss], features: Tensor, targets: Tensor) -> Tensor:
        """Each target's score in the head, plus that in its band."""
        ranks = self.ranks[targets]
        entries = ranks.clamp(max=self.head_words)
        for _, high in self.bounds[:-1]:
            entries += ranks >= high
        totals = scores[0](features, entries)
        for score, (_, to, rows, within) in zip(scores[1:], self._members(ranks), strict=True):
            totals = totals.index_add(0, rows, score(features.index_select(0, rows) @ to.T, within))
        return totals

    def _members(self, ranks: Tensor) -> Iterator[tuple[Any, Tensor, Tensor, Tensor]]:
        """Each band, its projection, which of `ranks[N]` lie in it, and their places there."""
        for band, to, (low, high) in zip(self.bands, self.projections, self.bounds, strict=True):
            rows = ((ranks >= low) & (ranks < high)).nonzero()[:, 0]
            yield band, to, rows, ranks[rows] - low
