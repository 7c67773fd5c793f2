"""Relative frequencies, as they are or with a constant added."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from seqprob.models.ngram.smoothers.base import Level, NGrams, Smoother, Tunable, fixed_or
from seqprob.runtime.checks import check_number


@dataclass(frozen=True)
class MLE(Smoother):
    """P(w | h) = c(hw) / c(h). A context that was never seen is shortened until it was."""

    name = "mle"

    def split(self, ngrams: NGrams) -> tuple[Tensor, float]:
        return ngrams.counts, 0


@dataclass(frozen=True)
class StupidBackoff(MLE):
    """S(w | h) = c(hw) / c(h), or else factor * S(w | h') (Brants et al. 2007)."""

    name = "stupid_backoff"
    factor: float = 0.4

    def __post_init__(self) -> None:
        check_number("factor", self.factor, 0, 1)

    @property
    def penalty(self) -> float:
        return self.factor


@dataclass(frozen=True)
class AddAlpha(Smoother):
    """P(w | h) = (c(hw) + alpha) / (c(h) + alpha V) (Lidstone 1920). None tunes alpha."""

    name = "add_alpha"
    uniform_below = True
    alpha: float | None = None

    def __post_init__(self) -> None:
        if self.alpha is not None:
            check_number("alpha", self.alpha, 0)

    def parameters(self, level: Level) -> dict[str, Any]:
        return {"alpha": fixed_or(self.alpha, Tunable(0.01, high=1e3))}

    def split(self, ngrams: NGrams, alpha: Tensor) -> tuple[Tensor, Tensor]:
        return ngrams.counts, alpha * ngrams.vocabulary_size


@dataclass(frozen=True)
class AddOne(Smoother):
    """P(w | h) = (c(hw) + 1) / (c(h) + V), Laplace's rule."""

    name = "add_one"
    uniform_below = True

    def split(self, ngrams: NGrams) -> tuple[Tensor, float]:
        return ngrams.counts, ngrams.vocabulary_size
