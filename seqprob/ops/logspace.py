"""Sums of numbers held as logs. Where every term is `-inf`, values and gradients have no NaN."""

import math

import torch
from torch import Tensor

_SAFE_SPAN = 300.0  # nats; two such factors still multiply in float64


def _peak(scores: Tensor, dim: int) -> Tensor:
    return scores.detach().amax(dim, keepdim=True).nan_to_num(0.0, 0.0, 0.0)


def logsumexp(scores: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    """`torch.logsumexp`, with a gradient of 0 where the result is `-inf`."""
    nothing = (scores == -math.inf).all(dim, keepdim=True)
    total = scores.masked_fill(nothing, 0).logsumexp(dim, True).masked_fill(nothing, -math.inf)
    return total if keepdim else total.squeeze(dim)


def logaddexp(a: Tensor, b: Tensor) -> Tensor:
    """`torch.logaddexp`, with a gradient of 0 where the result is `-inf`."""
    return logsumexp(torch.stack(torch.broadcast_tensors(a, b)), 0)


def log_softmax(scores: Tensor, dim: int) -> Tensor:
    """`torch.log_softmax`, with `-inf` where every score is."""
    return scores - logsumexp(scores, dim, keepdim=True).nan_to_num(neginf=0.0)


def softmax(scores: Tensor, dim: int) -> Tensor:
    """`torch.softmax`, with zeros where every score is `-inf`."""
    nothing = (scores == -math.inf).all(dim, keepdim=True)
    return scores.masked_fill(nothing, 0).softmax(dim).masked_fill(nothing, 0)


def log_matmul(left: Tensor, right: Tensor) -> Tensor:
    """`log(exp(left) @ exp(right))` in float64, for `left[B, S]` and log-probabilities `[S, V]`."""
    left, right = left.double(), right.double()
    peak = _peak(left, 1)
    product = ((left - peak).exp() @ right.exp()).log_().add_(peak)
    far_behind = (left < peak - _SAFE_SPAN) & left.isfinite()
    for row in far_behind.any(1).nonzero()[:, 0].tolist():
        product[row] = (left[row, :, None] + right).logsumexp(0)
    return product
