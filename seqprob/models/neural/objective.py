"""What a neural language model is trained to lower."""

import torch
from torch import Tensor
from torch.nn import functional as F

from seqprob.contracts import State
from seqprob.contracts.language_model import rows_where as rows_where
from seqprob.data import Packed, Vocabulary
from seqprob.models.neural.lanes import Lanes
from seqprob.models.neural.network import Network
from seqprob.models.neural.plan import Plan
from seqprob.models.rare_words import novel_counts, seen_once

_DISGUISE_RATE = 0.5


class Objective:
    """The loss of each event in a batch of rows: sampled in training, and otherwise exact.

    In training, a word seen once stands half the time for a word never seen: `<unk>`, or one of
    the vocabulary's that the text lacks. The features' mean square, and that of their change from
    the step before, are added to the loss (Merity et al. 2018).

    Args:
        network: What is trained. Its output layer is set to the unigram model.
        train: All the training rows.
        vocabulary: Whose ids they hold.
        plan: Gives the candidates and the weight of the first penalty.
        temporal_penalty: The weight of the second.

    Attributes:
        carried: The memory after the last batch of `Lanes`.
    """

    def __init__(
        self,
        network: Network,
        train: Packed,
        vocabulary: Vocabulary,
        plan: Plan,
        temporal_penalty: float,
    ) -> None:
        counts = train.ids.bincount(minlength=len(vocabulary))
        counts -= train.ids[train.offsets[:-1]].bincount(minlength=len(vocabulary))
        novel = novel_counts(counts, vocabulary)
        self._network, self._penalties = network, (plan.activation_penalty, temporal_penalty)
        self._disguise_rates = seen_once(counts, vocabulary) * _DISGUISE_RATE
        self._novel_ids = novel.nonzero()[:, 0]
        self._novel_bounds = (novel[self._novel_ids] / novel.sum()).cumsum(0)[:-1]
        expected = counts - self._disguise_rates + _DISGUISE_RATE * novel
        self._losses = network.words.prepare(expected, plan.candidates)
        self.carried: State = ()

    def __call__(self, batch: Packed | Lanes) -> Tensor:
        rows, fresh = batch if isinstance(batch, Lanes) else (batch, None)
        if not self._network.training:
            return -self._network.log_probs(rows)[0]
        ids = Packed(self._disguise(rows.ids), rows.offsets).padded(-1)
        features = self._features(ids[:, :-1].clamp(min=0), fresh)
        targets = ids[:, 1:].flatten()
        real = (targets >= 0).nonzero()[:, 0]
        dropped = self._network.drop(features).flatten(0, 1).index_select(0, real)
        activation, temporal = self._penalties
        losses = self._losses(dropped, targets[real]) + activation * (dropped * dropped).mean(1)
        if temporal:
            changes = F.pad(features.diff(dim=1).square().mean(2), (1, 0))
            losses = losses + temporal * changes.flatten().index_select(0, real)
        return losses

    def _features(self, ids: Tensor, fresh: Tensor | None) -> Tensor:
        if fresh is None:
            return self._network(ids)[0]
        memory = self._network.body.start(len(ids))
        if self.carried:
            parts = zip(memory, self.carried, strict=True)
            memory = tuple(rows_where(fresh, new, old.to(ids.device)) for new, old in parts)
        features, memory = self._network(ids, memory, fresh)
        self.carried = tuple(part.detach() for part in memory)
        return features

    def _disguise(self, ids: Tensor) -> Tensor:
        whether, which = torch.rand(2, len(ids), device=ids.device)
        novel = self._novel_ids[torch.bucketize(which, self._novel_bounds)]
        return novel.int().where(whether < self._disguise_rates[ids], ids)
