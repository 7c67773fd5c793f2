"""Whether seeded draws could have come from a distribution."""

import torch


def chi_square_p(counts, probs):
    """Pearson's p-value. Rare outcomes are pooled with their neighbours in probability."""
    counts, probs = (torch.as_tensor(part).double().cpu() for part in (counts, probs))
    assert not counts[probs == 0].any(), "an impossible outcome was drawn"
    counts, probs = counts[probs > 0], probs[probs > 0]
    expected, order = (probs * counts.sum()).sort(descending=True)
    left = expected.flip(0).cumsum(0).flip(0)
    bins = (left / 10).floor().clamp(min=1).unique_consecutive(return_inverse=True)[1]
    expected, seen = bins.bincount(expected), bins.bincount(counts[order])
    statistic = ((seen - expected) ** 2 / expected).sum()
    return float(torch.special.gammaincc(bins.max().clamp(min=1) / 2.0, statistic / 2))
