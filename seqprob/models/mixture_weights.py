"""Linear mixtures of M models' log-probabilities for the same N events."""

import math

import torch
from torch import Tensor

_MAX_STEPS = 1000
_TOLERANCE = 1e-7


def mix(log_probs: Tensor, weights: Tensor) -> Tensor:
    """`[N]`, float64: the mixture of `log_probs[M, N]` by `weights[M]`."""
    return (log_probs.double() + weights.log()[:, None]).logsumexp(0)


def learn_weights(log_probs: Tensor) -> Tensor:
    """`[M]`: the weights of greatest likelihood, by EM (Jelinek and Mercer 1980)."""
    possible = log_probs.amax(0) > -math.inf  # other events say nothing about the weights
    probs = log_probs[:, possible].double().softmax(0)
    weights = probs.new_full((len(probs),), 1 / len(probs))
    for _ in range(_MAX_STEPS if possible.any() else 0):
        before, weights = weights, weights * (probs @ (1 / (weights @ probs))) / probs.shape[1]
        if torch.dist(weights, before, math.inf) < _TOLERANCE:
            break
    return weights
