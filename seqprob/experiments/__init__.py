"""Fitting several models on the same text and setting their results side by side."""

from seqprob.experiments.comparison import compare
from seqprob.experiments.options import Options
from seqprob.experiments.results import Comparison
from seqprob.experiments.rows import Row

__all__ = ["Comparison", "Options", "Row", "compare"]
