"""The classic smoothers, and the parts from which a user writes another."""

from seqprob.models.ngram.smoothers.additive import MLE, AddAlpha, AddOne, StupidBackoff
from seqprob.models.ngram.smoothers.base import Level, NGrams, Smoother, Tunable
from seqprob.models.ngram.smoothers.discounting import (
    Absolute,
    KneserNey,
    KneserNeyBackoff,
    ModifiedKneserNey,
    PitmanYor,
)
from seqprob.models.ngram.smoothers.good_turing import GoodTuring, Katz, turing_counts
from seqprob.models.ngram.smoothers.mixing import Dirichlet, JelinekMercer, WittenBell
from seqprob.models.ngram.smoothers.registry import BY_NAME

__all__ = [
    "BY_NAME",
    "MLE",
    "Absolute",
    "AddAlpha",
    "AddOne",
    "Dirichlet",
    "GoodTuring",
    "JelinekMercer",
    "Katz",
    "KneserNey",
    "KneserNeyBackoff",
    "Level",
    "ModifiedKneserNey",
    "NGrams",
    "PitmanYor",
    "Smoother",
    "StupidBackoff",
    "Tunable",
    "WittenBell",
    "turing_counts",
]
