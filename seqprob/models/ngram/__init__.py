"""Count-based n-gram models: count, smooth, query."""

from typing import TYPE_CHECKING

from seqprob.models.ngram import smoothers
from seqprob.models.ngram.counts import NGramCounts
from seqprob.models.ngram.model import NGramLM
from seqprob.runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from seqprob.models.ngram.estimation import FallbackWarning

__getattr__, _ = lazy_exports(__name__, {"estimation": ["FallbackWarning"]})

__all__ = ["FallbackWarning", "NGramCounts", "NGramLM", "smoothers"]
