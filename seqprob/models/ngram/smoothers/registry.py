"""Smoothers by name, and as the plain data that a model file holds."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, NoReturn

from seqprob.models.ngram.smoothers.additive import MLE, AddAlpha, AddOne, StupidBackoff
from seqprob.models.ngram.smoothers.base import NGrams, Smoother
from seqprob.models.ngram.smoothers.discounting import (
    Absolute,
    KneserNey,
    KneserNeyBackoff,
    ModifiedKneserNey,
    PitmanYor,
)
from seqprob.models.ngram.smoothers.good_turing import GoodTuring, Katz
from seqprob.models.ngram.smoothers.mixing import Dirichlet, JelinekMercer, WittenBell
from seqprob.runtime.checks import check_number

BY_NAME: dict[str, Any] = {
    smoother.name: smoother
    for smoother in (
        *(MLE, AddOne, AddAlpha, GoodTuring, Katz, JelinekMercer, Absolute, WittenBell),
        *(KneserNey, KneserNeyBackoff, ModifiedKneserNey, Dirichlet, PitmanYor, StupidBackoff),
    )
}


@dataclass(frozen=True)
class External(Smoother):
    """Stands for whatever made tables that seqprob can query but not estimate again."""

    name = "external"
    source: str = "unknown"
    factor: float | None = None

    def __post_init__(self) -> None:
        if self.factor is not None:
            check_number("factor", self.factor, 0, 1)

    @property
    def penalty(self) -> float | None:
        return self.factor

    def split(self, ngrams: NGrams) -> NoReturn:
        raise ValueError(f"this model came from {self.source}; fit a new NGramLM instead")


def resolve(smoothing: str | Mapping[str, Any] | Smoother) -> Smoother:
    """The smoother for a name, or for a mapping of `name` and settings."""
    if isinstance(smoothing, Smoother):
        return smoothing
    settings = dict(smoothing) if isinstance(smoothing, Mapping) else {"name": smoothing}
    name = str(settings.pop("name", None))
    kind = External if name == External.name else BY_NAME.get(name)
    if kind is None:
        raise ValueError(f"unknown smoothing {name!r}; choose from {', '.join(BY_NAME)}")
    known = [field.name for field in fields(kind)]
    if unknown := settings.keys() - known:
        choices = f"its settings are {', '.join(known)}" if known else "it has none"
        raise ValueError(f"{name} has no setting {unknown.pop()!r}; {choices}")
    return kind(**settings)


def describe(smoother: Smoother) -> str | dict[str, Any]:
    """What `resolve` turns back into this smoother or, for a user's own, into a stand-in."""
    kind: Any = type(smoother)
    if kind is not External and kind not in BY_NAME.values():
        return describe(External(f"the smoother {kind.__name__}", smoother.penalty))
    defaults, settings = asdict(kind()), asdict(smoother)  # type: ignore[call-overload]
    changed = {name: value for name, value in settings.items() if value != defaults[name]}
    return {"name": kind.name, **changed} if changed else kind.name
