"""P(tag | spelling): a log-linear model of the rare words, which unknown words are most like."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqprob.data import Packed
from seqprob.data.tag_counts import TagCounts
from seqprob.models.taggers.spelling import (
    FEATURES,
    Speller,
    WordTypes,
    common_features,
    feature_rows,
)
from seqprob.ops.lattice.structures import check_indices, check_scores
from seqprob.runtime.jit import FAST_MATH, kernel

_RARE = 25  # a word is rare if it occurs this often or less
_EPOCHS, _RATE = 4, 0.4
_MOST_WEIGHTS = 1 << 23


@kernel(fastmath=FAST_MATH)
def _descend(order: np.ndarray, rows: np.ndarray, targets: tuple, weights: np.ndarray) -> None:
    """AdaGrad (Duchi et al. 2011) with one rate a feature, which fades over the second half."""
    first, tags, shares = targets
    squares, errors = np.full(len(weights), 0.1, np.float32), np.empty_like(weights[0])
    for step, example in enumerate(order):
        for t in range(len(errors)):
            errors[t] = 0
        for row in rows[example]:
            for t in range(len(errors)):
                errors[t] += weights[row, t]
        peak, total, square = errors[0], np.float32(0), np.float32(0)
        for t in range(len(errors)):
            peak = max(peak, errors[t])
        for t in range(len(errors)):
            errors[t] = np.exp(max(errors[t] - peak, np.float32(-30)))  # no denormals
            total += errors[t]
        for t in range(len(errors)):
            errors[t] /= total
        for pair in range(first[example], first[example + 1]):
            errors[tags[pair]] -= shares[pair]
        for t in range(len(errors)):
            square += errors[t] * errors[t]
        fading = _RATE * min(1.0, 2 - 2 * step / len(order))
        for row in rows[example]:
            if row:
                squares[row] += square
                rate = np.float32(fading / np.sqrt(squares[row]))
                for t in range(len(errors)):
                    weights[row, t] -= rate * errors[t]


class Guesser(NamedTuple):
    """Weights for F features and the O open tags, which are those that rare words have."""

    features: Tensor
    """`[F]`, sorted."""
    weights: Tensor
    """`[F + 1, O]`. Row 0, of zeros, is for all other features."""
    open_tags: Tensor
    """`[O]`, int32."""

    @classmethod
    def fit(cls, train: Packed, words: list[str], speller: Speller) -> "Guesser":
        """Learn from each rare word once, however often it occurs, on the CPU."""
        totals = torch.bincount(train.ids, minlength=len(words))
        seen = totals[totals > 0]
        rarest_fifth = int(seen.kthvalue(len(seen) // 5 + 1).values)  # for text with few rare words
        types = WordTypes.of(train, len(words))
        is_rare = (totals <= max(_RARE, rarest_fifth))[train.ids]
        examples, example_ids = types.rows[is_rare].unique(return_inverse=True)
        open_tags, tags = train.require_tags()[is_rare].unique(return_inverse=True)
        counts = TagCounts.of(
            Packed(example_ids, train.offsets, tags, train.tag_names), len(examples)
        )
        shares = (counts.counts / counts.word_totals()[counts.words()]).float()

        ids = types.ids[examples]
        spelled = list(map(words.__getitem__, ids.tolist()))
        keys = speller.features(spelled, ids, types.initial[examples])
        features = common_features(keys, torch.ones_like(ids), 1, _MOST_WEIGHTS // len(open_tags))
        weights = torch.zeros(len(features) + 1, len(open_tags), dtype=torch.float32)
        draw = np.random.default_rng(0)
        order = np.concatenate([draw.permutation(len(ids)) for _ in range(_EPOCHS)])
        targets = counts.first.numpy(), counts.tags.numpy(), shares.numpy()
        _descend(order, feature_rows(features, keys).numpy(), targets, weights.numpy())
        return cls(features, weights, open_tags)

    def check(self, tag_count: int) -> None:
        """Raise `ValueError` unless these tensors fit one another."""
        check_indices("the open tags", self.open_tags, tag_count)
        check_scores("the guesser's weights", self.weights.flatten().abs() * FEATURES)  # or sums
        shape = (self.features.numel() + 1, len(self.open_tags))
        if self.features.shape != (shape[0] - 1,) or self.features.dtype != torch.int64:
            raise ValueError("the guesser's features must be a vector of int64")
        if self.weights.shape != shape or not self.weights[1:].numel():
            raise ValueError("the guesser's weights do not fit its features and tags")
