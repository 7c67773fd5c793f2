"""Probabilistic sequence models in PyTorch."""

from seqprob.runtime.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(__name__, {"ops": ["ops"]})
