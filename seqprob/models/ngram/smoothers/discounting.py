"""Smoothers that subtract a discount from every count."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from seqprob.models.ngram.smoothers.base import Level, NGrams, Smoother, Tunable, fixed_or
from seqprob.runtime.checks import check_number

_FALLBACK = (0.5, 1.0, 1.5)


def leave_one_out_discount(level: Level) -> float:
    """D = n1 / (n1 + 2 n2) (Ney, Essen and Kneser 1994)."""
    n1, n2 = level.counts_of_counts[1:3].tolist()
    if n1 and n2:
        return n1 / (n1 + 2 * n2)
    level.fallback = f"the discount {_FALLBACK[0]}"
    return _FALLBACK[0]


@dataclass(frozen=True)
class Absolute(Smoother):
    """Every count gives up one discount for each order (Ney, Essen and Kneser 1994).

    Args:
        discount: Between 0 and 1; by default estimated from the counts of counts.
        tune: Start from there, and tune it on held-out text.
    """

    name = "absolute"
    discount: float | None = None
    tune: bool = False

    def __post_init__(self) -> None:
        if self.discount is not None:
            check_number("discount", self.discount, 0, 1)

    def parameters(self, level: Level) -> dict[str, Any]:
        discount = self.discount or leave_one_out_discount(level)
        return {"discount": Tunable(discount, low=1e-3, high=0.999) if self.tune else discount}

    def split(self, ngrams: NGrams, discount: Tensor) -> tuple[Tensor, Tensor]:
        return ngrams.counts - discount, discount * ngrams.types


@dataclass(frozen=True)
class KneserNey(Absolute):
    """Absolute discounting over continuation counts, interpolated (Chen and Goodman 1998)."""

    name = "kneser_ney"
    continuation = True


@dataclass(frozen=True)
class KneserNeyBackoff(KneserNey):
    """The original form, which backs off (Kneser and Ney 1995)."""

    name = "kneser_ney_backoff"
    interpolated = False


@dataclass(frozen=True)
class ModifiedKneserNey(Smoother):
    """Kneser-Ney with a discount each for counts of 1, 2, and 3 or more (Chen and Goodman 1998).

    Args:
        discounts: By default D_c = c - (c + 1) Y n_{c+1} / n_c, with Y = n1 / (n1 + 2 n2).
        tune: Start from there, and tune them on held-out text.
    """

    name = "modified_kneser_ney"
    continuation = True
    discounts: tuple[float, float, float] | None = None
    tune: bool = False

    def __post_init__(self) -> None:
        if self.discounts is not None:
            if not isinstance(self.discounts, list | tuple) or len(self.discounts) != 3:
                raise ValueError(f"discounts must be three numbers, not {self.discounts!r}")
            for count, discount in enumerate(self.discounts, 1):
                check_number(f"the discount of the count {count}", discount, 0, count)
            object.__setattr__(self, "discounts", tuple(self.discounts))

    def parameters(self, level: Level) -> dict[str, Any]:
        discounts = list(self.discounts or self._estimate(level))
        return {"discounts": Tunable(discounts, 1e-3, (1, 2, 3)) if self.tune else discounts}

    @staticmethod
    def _estimate(level: Level) -> tuple[float, ...]:
        n = level.counts_of_counts[:5].tolist()
        if all(n[1:4]):
            y = leave_one_out_discount(level)
            discounts = tuple(c - (c + 1) * y * n[c + 1] / n[c] for c in (1, 2, 3))
            if min(discounts) > 0:
                return discounts
        level.fallback = "the discounts 0.5, 1 and 1.5"
        return _FALLBACK

    def split(self, ngrams: NGrams, discounts: Tensor) -> tuple[Tensor, Tensor]:
        by_count = torch.nn.functional.pad(discounts, (1, 0))
        taken = by_count.gather(0, ngrams.counts.clamp(max=3).long())
        return ngrams.counts - taken, ngrams.sum(taken)


@dataclass(frozen=True)
class PitmanYor(Smoother):
    """The hierarchical Pitman-Yor model (Teh 2006), with one set of table counts.

    An n-gram with c customers has t = c ** growth tables, the power-law approximation of Huang
    and Renals (2010); nothing is sampled. Each table is a customer of the order below, and

        P(w | h) = (c(hw) - d t(hw) + (strength + d t(h)) P(w | h')) / (c(h) + strength).

    Args:
        discount: d, between 0 and 1. None tunes it for each order.
        strength: Above 0. None tunes it for each order.
        growth: From 0, which gives Kneser-Ney's counts, to below 1.
    """

    name = "pitman_yor"
    discount: float | None = None
    strength: float | None = None
    growth: float = 0.4

    def __post_init__(self) -> None:
        check_number("growth", self.growth, 0, 1, closed=True)
        if self.discount is not None:
            check_number("discount", self.discount, 0, 1)
        if self.strength is not None:
            check_number("strength", self.strength, 0)

    def parameters(self, level: Level) -> dict[str, Any]:
        return {
            "discount": fixed_or(self.discount, Tunable(0.75, low=1e-3, high=0.999)),
            "strength": fixed_or(self.strength, Tunable(1, low=1e-3, high=1e5)),
        }

    def passed_down(self, counts: Tensor) -> Tensor:
        return counts.double() ** self.growth

    def split(self, ngrams: NGrams, discount: Tensor, strength: Tensor) -> tuple[Tensor, Tensor]:
        tables = ngrams.counts**self.growth
        return ngrams.counts - discount * tables, strength + discount * ngrams.sum(tables)
