"""Dropout, by masks that may be shared along a dimension."""

import torch
from torch import Tensor


def dropout_mask(like: Tensor, rate: float) -> Tensor:
    """Zeros with the chance `rate`, and a mean of 1. `bernoulli` is slower on the CPU."""
    return torch.rand(like.shape, device=like.device).ge_(rate).div_(1 - rate).to(like.dtype)


def drop(values: Tensor, rate: float) -> Tensor:
    return values * dropout_mask(values, rate) if rate else values


def drop_units(values: Tensor, rate: float) -> Tensor:
    """Dropout of `values[B, T, D]` with one mask for a row's steps (Gal and Ghahramani 2016)."""
    return values * dropout_mask(values[:, :1], rate) if rate else values
