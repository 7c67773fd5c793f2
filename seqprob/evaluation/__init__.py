"""Measuring models on held-out text."""

from seqprob.evaluation.accuracy import AccuracyReport, accuracy
from seqprob.evaluation.ambiguity import AmbiguityReport, ambiguity
from seqprob.evaluation.confusion_plot import plot_confusions
from seqprob.evaluation.documents import perplexity_by_document
from seqprob.evaluation.perplexity import PerplexityReport, perplexity

__all__ = [
    "AccuracyReport",
    "AmbiguityReport",
    "PerplexityReport",
    "accuracy",
    "ambiguity",
    "perplexity",
    "perplexity_by_document",
    "plot_confusions",
]
