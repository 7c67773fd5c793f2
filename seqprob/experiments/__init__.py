"""Fitting several models on the same text and setting their results side by side."""

from seqprob.experiments.comparison import compare
from seqprob.experiments.results import Comparison, Row

__all__ = ["Comparison", "Row", "compare"]
