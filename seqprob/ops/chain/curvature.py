"""The gradient of expected counts, in plain torch with no `[B, T, S, S]` tensor.

The gradient of an expectation E[f] is the covariance of f with the counts (Li and Eisner 2009).
"""

import torch
from torch import Tensor

from seqprob.ops.chain.problem import Chains
from seqprob.ops.chain.reference import chart, source_shares, spread_backward, widened
from seqprob.ops.logspace import softmax


def counts_backward(
    chains: Chains, weights: Tensor, of_totals: Tensor, of_states: Tensor, of_arcs: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of the emissions, transitions and weights, from those of the results."""
    chains, (scores, _) = widened(chains), chart(chains, best=False)
    arc_values = of_arcs if len(of_arcs) else torch.zeros_like(chains.transitions)
    f = widened(chains._replace(emissions=of_states, transitions=arc_values))
    last = softmax(scores[:, -1] + chains.final, 1)
    posteriors, _ = spread_backward(chains, scores, last * weights[:, None])

    def through_arcs(step: int) -> Tensor:
        return means[:, step, :, None] + f.arcs_after(step) + f.emissions[:, step + 1, None, :]

    means = f.emissions.clone()  # E[f of the path so far | the state at this step]
    for step in range(scores.shape[1] - 1):
        means[:, step + 1] = (source_shares(chains, scores, step) * through_arcs(step)).sum(1)
    ending = chains.at_last_step(means)
    mean = (last * ending).sum(1)

    def surprise(step: int) -> Tensor:
        return posteriors[:, step + 1, None, :] * (through_arcs(step) - means[:, step + 1, None, :])

    seed = last * (weights[:, None] * (ending - mean[:, None]) + of_totals[:, None])
    return *spread_backward(chains, scores, seed, surprise), mean
