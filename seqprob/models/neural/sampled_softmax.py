"""A training loss that looks at a random part of the vocabulary.

Each word w joins a batch's candidates on its own, with the chance q(w), and a row's target joins
that row's. Given the set, the target is w with a probability proportional to P(w) / q(w), so a
softmax of logit - log q over the set has the full softmax's optimum (Jean et al. 2015).
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from seqprob.models.neural.word_layers import WordLayers


def inclusion_chances(counts: Tensor, candidates: int) -> Tensor:
    """`[V]`: chances that add up to about `candidates`, and are 1 for the frequent words.

    They are 0 only where `counts[V]` is.
    """
    weights = counts.float() ** 0.75
    descending = weights[weights > 0].sort(descending=True).values
    if candidates >= len(descending):
        return (weights > 0).float()
    # With the first i words certain, the others are scaled to fill the places left.
    places = torch.arange(candidates, 0, -1, device=counts.device)
    scale = (places / descending.flip(0).cumsum(0).flip(0)[:candidates]).max()
    chances = (weights * scale).clamp(max=1)
    return chances.index_fill(0, weights.argmax(), 1)  # so that no set is empty


def sampled_losses(words: WordLayers, features: Tensor, targets: Tensor, chances: Tensor) -> Tensor:
    """`[N]`: the loss of `targets[N]` given `features[N, D]`, against one draw of candidates.

    Where all the `chances[V]` are 1, it is the exact negative log-probability.
    """
    drawn = torch.rand_like(chances) < chances
    ids = torch.cat([targets, drawn.nonzero()[:, 0]])
    sizes = [len(targets), len(ids) - len(targets)]
    # One look-up for both, since each costs a [V, D] gradient.
    own_weight, weight = words.embed(ids).split(sizes)
    own_bias, bias = (words.bias.index_select(0, ids) - chances[ids].log()).split(sizes)
    own = (features * own_weight).sum(1) + own_bias
    total = _LogSumExp.apply(F.linear(features, weight, bias))
    return total.where(drawn[targets], total.logaddexp(own)) - own


class _LogSumExp(torch.autograd.Function):
    """`logsumexp(1)` that keeps its exponentials for the gradient, and overwrites its input."""

    @staticmethod
    def forward(context: Any, logits: Tensor) -> Tensor:
        top = logits.amax(1, keepdim=True)
        context.terms = logits.sub_(top).exp_()
        context.sums = context.terms.sum(1)
        return context.sums.log() + top[:, 0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return context.terms.mul_((gradient / context.sums)[:, None])
