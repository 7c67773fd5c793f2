"""Linear mixtures of M models' log-probabilities for the same N events."""

import math
from collections.abc import Sequence, Sized

import torch
from torch import Tensor

from seqprob.runtime.checks import check_number

_MAX_STEPS = 1000
_TOLERANCE = 1e-7
_CONTEXT_STEPS = 40
_CONTEXT_PRIOR = 16.0  # in events


def mix(log_probs: Tensor, weights: Tensor) -> Tensor:
    """`[N]`, float64: the mixture of `log_probs[M, N]` by `weights[M]`."""
    return (log_probs.double() + weights.log()[:, None]).logsumexp(0)


def scaled_weights(weights: Sequence[float] | Tensor, count: int, zeros: bool = False) -> Tensor:
    """`[M]`, float64: a user's weights for `count` models, scaled to sum to 1."""
    weights = weights.tolist() if isinstance(weights, Tensor) else weights
    if not isinstance(weights, Sized):
        raise ValueError(f"weights must be a list of numbers, not {weights!r}")
    if len(weights) != count:
        raise ValueError(f"{count} models need as many weights, not {len(weights)}")
    for weight in weights:
        check_number("a weight", weight, 0, closed=zeros)
    if not sum(weights):
        raise ValueError("at least one weight must be above 0")
    return torch.tensor(weights, dtype=torch.float64) / sum(weights)


def learn_weights(log_probs: Tensor) -> Tensor:
    """`[M]`: the weights of greatest likelihood, by EM (Jelinek and Mercer 1980)."""
    probs, possible = _relative_probs(log_probs)
    weights = probs.new_full((len(probs),), 1 / len(probs))
    for _ in range(_MAX_STEPS if possible.any() else 0):
        before, weights = weights, weights * (probs @ (1 / (weights @ probs))) / probs.shape[1]
        if torch.dist(weights, before, math.inf) < _TOLERANCE:
            break
    return weights


def learn_context_weights(log_probs: Tensor, contexts: Tensor, size: int, usual: Tensor) -> Tensor:
    """`[size, M]`: weights for each value of `contexts[N]`, by EM.

    A Dirichlet prior holds those of a rare context near `usual[M]`.
    """
    probs, possible = _relative_probs(log_probs)
    seen, places = contexts[possible].unique(return_inverse=True)
    probs, prior = probs.T.contiguous(), _CONTEXT_PRIOR * usual.expand(len(seen), -1)
    weights = prior
    for _ in range(_CONTEXT_STEPS):
        joint = weights[places] * probs
        counts = prior.index_add(0, places, joint / joint.sum(1, keepdim=True))
        weights = counts / counts.sum(1, keepdim=True)
    return usual.repeat(size, 1).index_copy_(0, seen.long(), weights)


def _relative_probs(log_probs: Tensor) -> tuple[Tensor, Tensor]:
    """Leave out the events that no model allows, which say nothing about the weights."""
    possible = log_probs.amax(0) > -math.inf
    return log_probs[:, possible].double().softmax(0), possible
