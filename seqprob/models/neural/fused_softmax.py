"""The normaliser of a softmax layer, for training, with few passes over the logits."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

_BLOCK_LOGITS = 1 << 19  # on the CPU, what stays in the cache between the passes


def log_normalizers(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`[N]`: `logsumexp` of the logits of `features[N, D]` under `weight[K, D]` and `bias[K]`.

    It can be differentiated once.
    """
    if torch.is_autocast_enabled(features.device.type):
        return F.linear(features, weight, bias).float().logsumexp(1)
    return _LogNormalizers.apply(features, weight, bias)


class _LogNormalizers(torch.autograd.Function):
    """Blocks of exponentials are kept as they are: the small operands are scaled instead."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        size = max(_BLOCK_LOGITS // max(len(features), 1), 1024) if features.is_cpu else len(bias)
        blocks, tops, sums = [], [], []
        for rows, shifts in zip(weight.split(size), bias.split(size), strict=True):
            logits = torch.addmm(shifts, features, rows.T)
            tops.append(logits.amax(1, keepdim=True).clamp_(min=torch.finfo(logits.dtype).min))
            blocks.append(logits.sub_(tops[-1]).exp_())
            sums.append(logits.sum(1, keepdim=True))
        top = torch.stack(tops)
        totals = (top + torch.stack(sums).log()).logsumexp(0)
        context.size = size
        context.save_for_backward(features, weight, (top - totals).exp(), *blocks)
        return totals[:, 0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features, weight, scales, *blocks = context.saved_tensors
        to_features, to_weight, to_bias = torch.zeros_like(features), torch.empty_like(weight), []
        for number, (terms, scale) in enumerate(
            zip(blocks, scales * gradient[:, None], strict=True)
        ):
            rows = slice(number * context.size, (number + 1) * context.size)
            to_features.addcmul_(terms @ weight[rows], scale)
            torch.mm(terms.T, features * scale, out=to_weight[rows])
            to_bias.append(scale.T @ terms)
        return to_features, to_weight, torch.cat(to_bias, 1)[0]
