"""A training loss that looks at a random part of the vocabulary.

Each word w joins a batch's candidates on its own, with the chance q(w), and a row's target joins
that row's. Given the set, the target is w with a probability proportional to P(w) / q(w), so a
softmax of logit - log q over the set has the full softmax's optimum (Jean et al. 2015).
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from seqprob.models.neural.fused_softmax import log_normalizers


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


def sampled_losses(
    features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, chances: Tensor
) -> Tensor:
    """`[N]`: the loss of `targets[N]` given `features[N, D]`, against one draw of candidates.

    The layer is `weight[V, D]` and `bias[V]`. Where all the `chances[V]` are 1, the loss is the
    exact negative log-probability.
    """
    drawn = torch.rand_like(chances) < chances
    ids = torch.cat([targets, drawn.nonzero()[:, 0]])
    sizes = [len(targets), len(ids) - len(targets)]
    # One look-up for both, since each costs a [V, D] gradient.
    own_weight, weight = F.embedding(ids, weight).split(sizes)
    own_bias, bias = (bias.index_select(0, ids) - chances[ids].log()).split(sizes)
    own = (features * own_weight).sum(1) + own_bias
    total = log_normalizers(features, weight, bias)
    return total.where(drawn[targets], total.logaddexp(own)) - own
