"""A language model that expects recent words and phrases to come again."""

from seqprob.models.cache.model import CacheLM

__all__ = ["CacheLM"]
