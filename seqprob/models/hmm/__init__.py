"""Hidden Markov models over words or any other symbols."""

from seqprob.models.hmm.model import HMM

__all__ = ["HMM"]
