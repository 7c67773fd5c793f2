"""What a neural language model is trained to lower."""

import torch
from torch import Tensor

from seqprob.data import Packed, Vocabulary
from seqprob.models.neural.network import Network
from seqprob.models.neural.sampled_softmax import inclusion_chances, sampled_losses
from seqprob.models.rare_words import novel_counts, seen_once

_DISGUISE_RATE = 0.5


class Objective:
    """The loss of each event in a batch of `windows`: sampled in training, and otherwise exact.

    In training, a word seen once stands half the time for a word never seen: `<unk>`, or one of
    the vocabulary's that the text lacks.

    Args:
        network: What is trained.
        train: All the training windows.
        vocabulary: Whose ids they hold.
        candidates: About how many words a training batch is scored against.
        activation_penalty: The weight, in training, of the features' mean square (Merity et al.
            2018).

    Attributes:
        unigram: `[V]`: the distribution of the targets in training, with mass for all but `<s>`.
    """

    def __init__(
        self,
        network: Network,
        train: Packed,
        vocabulary: Vocabulary,
        candidates: int,
        activation_penalty: float,
    ) -> None:
        counts = train.ids.bincount(minlength=len(vocabulary))
        counts -= train.ids[train.offsets[:-1]].bincount(minlength=len(vocabulary))
        novel = novel_counts(counts, vocabulary)
        self._network, self._penalty = network, activation_penalty
        self._disguise_rates = seen_once(counts, vocabulary) * _DISGUISE_RATE
        self._novel_ids = novel.nonzero()[:, 0]
        self._novel_bounds = (novel[self._novel_ids] / novel.sum()).cumsum(0)[:-1]
        expected = counts - self._disguise_rates + _DISGUISE_RATE * novel
        self._chances = inclusion_chances(expected, candidates)
        self.unigram = expected / expected.sum()

    def __call__(self, batch: Packed) -> Tensor:
        if not self._network.training:
            rows = batch.padded(-1)
            return -self._network.log_probs(rows)[rows[:, 1:] >= 0]
        rows = Packed(self._disguise(batch.ids), batch.offsets).padded(-1)
        features, _ = self._network(rows[:, :-1].clamp(min=0))
        targets = rows[:, 1:].flatten()
        real = (targets >= 0).nonzero()[:, 0]
        features = features.flatten(0, 1).index_select(0, real)
        losses = sampled_losses(self._network.words, features, targets[real], self._chances)
        return losses + self._penalty * (features * features).mean(1)

    def _disguise(self, ids: Tensor) -> Tensor:
        whether, which = torch.rand(2, len(ids), device=ids.device)
        novel = self._novel_ids[torch.bucketize(which, self._novel_bounds)]
        return novel.int().where(whether < self._disguise_rates[ids], ids)
