"""Count-based n-gram models: count, smooth, query."""

from seqprob.models.ngram import smoothers
from seqprob.models.ngram.counts import NGramCounts
from seqprob.models.ngram.estimation import FallbackWarning
from seqprob.models.ngram.model import NGramLM

__all__ = ["FallbackWarning", "NGramCounts", "NGramLM", "smoothers"]
