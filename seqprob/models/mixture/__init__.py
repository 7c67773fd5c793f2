"""Linear mixtures of any language models."""

from seqprob.models.mixture.model import MixtureLM

__all__ = ["MixtureLM"]
