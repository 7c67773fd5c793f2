"""Taggers: the commonest tag, a trigram HMM over candidate tags, and a neural CRF."""

from seqprob.models.taggers.base import BaseTagger
from seqprob.models.taggers.crf import CRFTagger
from seqprob.models.taggers.crf_layer import CRF
from seqprob.models.taggers.hmm import HMMTagger
from seqprob.models.taggers.spans import span_constraints
from seqprob.models.taggers.unigram import UnigramTagger

__all__ = ["CRF", "BaseTagger", "CRFTagger", "HMMTagger", "UnigramTagger", "span_constraints"]
