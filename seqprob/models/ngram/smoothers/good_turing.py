"""Smoothers that replace small counts by Good-Turing estimates, and back off."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqprob.models.ngram.smoothers.base import Level, NGrams, Smoother
from seqprob.runtime.checks import check_integer

_FALLBACK_DISCOUNT = 0.5


def turing_counts(counts_of_counts: Sequence[float] | Tensor) -> Tensor:
    """c* = (c + 1) N(c + 1) / N(c) from N(0), N(1), ... (Good 1953); c where either N is 0."""
    n = torch.as_tensor(counts_of_counts, dtype=torch.float64)
    c = torch.arange(len(n) - 1, dtype=torch.float64)
    return ((c + 1) * n[1:] / n[:-1]).where((n[1:] > 0) & (n[:-1] > 0), c)


@dataclass(frozen=True)
class _SmallCountsAdjusted(Smoother):
    interpolated = False
    max_count: int = 5

    def __post_init__(self) -> None:
        check_integer("max_count", self.max_count, 2, 14)

    def estimate(self, n: Tensor) -> list[float]:
        """What counts of 1, 2, ... become, given the counts of counts; empty if unknown."""
        raise NotImplementedError

    def parameters(self, level: Level) -> dict[str, Any]:
        adjusted = self.estimate(level.counts_of_counts)
        if not adjusted:
            level.fallback = f"the discount {_FALLBACK_DISCOUNT}"
            adjusted = [c - _FALLBACK_DISCOUNT for c in range(1, self.max_count + 1)]
        return {"adjusted_counts": adjusted}

    def split(self, ngrams: NGrams, adjusted_counts: Tensor) -> tuple[Tensor, Tensor]:
        counts, limit = ngrams.counts, len(adjusted_counts)
        kept = adjusted_counts[counts.clamp(max=limit).long() - 1].where(counts <= limit, counts)
        reserve = ngrams.sum(counts - kept)
        # A context with only large counts would leave nothing for unseen words.
        return kept, reserve.where(reserve > 0, 1)


def _are_discounts(adjusted: Sequence[float]) -> bool:
    return all(0 < value < count for count, value in enumerate(adjusted, 1))


@dataclass(frozen=True)
class Katz(_SmallCountsAdjusted):
    """Back-off with counts up to k = `max_count` scaled by (c*/c - m) / (1 - m), where
    m = (k + 1) N(k + 1) / N(1) (Katz 1987). k is lowered until all of these are discounts."""

    name = "katz"

    def estimate(self, n: Tensor) -> list[float]:
        turing, c = turing_counts(n[:16]), torch.arange(15)
        for k in range(self.max_count, 1, -1):
            if n[1 : k + 2].all():
                m = (k + 1) * n[k + 1].double() / n[1]
                adjusted = ((turing - m * c) / (1 - m))[1 : k + 1].tolist()
                if m < 1 and _are_discounts(adjusted):
                    return adjusted
        return []


@dataclass(frozen=True)
class GoodTuring(_SmallCountsAdjusted):
    """Simple Good-Turing (Gale and Sampson 1995) for counts up to `max_count`. What a context's
    counts give up goes evenly to the words never seen in it."""

    name = "good_turing"
    uniform_below = True
    max_count: int = 10

    def estimate(self, n: Tensor) -> list[float]:
        seen = n[1:].nonzero()[:, 0].numpy() + 1
        if len(seen) < 2:
            return []
        # Averaging each N(c) over the gap around it closes the holes; then fit a power law.
        neighbours = np.concatenate([[0], seen, [2 * seen[-1] - seen[-2]]])
        density = 2 * n.numpy()[seen] / (neighbours[2:] - neighbours[:-2])
        slope = float(np.polyfit(np.log(seen), np.log(density), 1)[0])
        adjusted, trust_turing = [], True
        for c, turing in enumerate(turing_counts(n[: self.max_count + 2])[1:].tolist(), 1):
            fitted, here, above = c * (1 + 1 / c) ** (slope + 1), int(n[c]), int(n[c + 1])
            if trust_turing := trust_turing and here > 0 and above > 0 and turing < c:
                deviation = (c + 1) / here * (above * (1 + above / here)) ** 0.5
                trust_turing = abs(turing - fitted) > 1.96 * deviation
            adjusted.append(turing if trust_turing else fitted)
        return adjusted if _are_discounts(adjusted) else []
