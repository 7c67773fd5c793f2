"""Smoothers that leave the counts in proportion and choose only the lower order's weight."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from seqprob.models.ngram.smoothers.base import Level, NGrams, Smoother, Tunable, fixed_or
from seqprob.runtime.checks import check_number


@dataclass(frozen=True)
class JelinekMercer(Smoother):
    """P(w | h) = weight * c(hw) / c(h) + (1 - weight) * P(w | h') (Jelinek and Mercer 1980).

    None tunes one weight for each order.
    """

    name = "jelinek_mercer"
    weight: float | None = None

    def __post_init__(self) -> None:
        if self.weight is not None:
            check_number("weight", self.weight, 0, 1)

    def parameters(self, level: Level) -> dict[str, Any]:
        return {"weight": fixed_or(self.weight, Tunable(0.5, low=1e-3, high=0.999))}

    def split(self, ngrams: NGrams, weight: Tensor) -> tuple[Tensor, Tensor]:
        return weight * ngrams.counts, (1 - weight) * ngrams.totals


@dataclass(frozen=True)
class WittenBell(Smoother):
    """Each different successor adds 1 to the reserve (Witten and Bell 1991, method C)."""

    name = "witten_bell"

    def split(self, ngrams: NGrams) -> tuple[Tensor, Tensor]:
        return ngrams.counts, ngrams.types


@dataclass(frozen=True)
class Dirichlet(Smoother):
    """P(w | h) = (c(hw) + strength * P(w | h')) / (c(h) + strength) (MacKay and Peto 1995).

    The prior's mean counts the contexts in which a word occurs, which approximates the mean of
    greatest evidence. None tunes one strength for each order.
    """

    name = "dirichlet"
    continuation = True
    strength: float | None = None

    def __post_init__(self) -> None:
        if self.strength is not None:
            check_number("strength", self.strength, 0)

    def parameters(self, level: Level) -> dict[str, Any]:
        return {"strength": fixed_or(self.strength, Tunable(10, low=1e-3))}

    def split(self, ngrams: NGrams, strength: Tensor) -> tuple[Tensor, Tensor]:
        return ngrams.counts, strength
