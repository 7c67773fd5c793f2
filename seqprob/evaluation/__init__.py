"""Measuring models on held-out text."""

from seqprob.evaluation.perplexity import PerplexityReport, perplexity

__all__ = ["PerplexityReport", "perplexity"]
