"""Class-based n-gram language models."""

from seqprob.models.classes.files import read_classes
from seqprob.models.classes.model import ClassLM

__all__ = ["ClassLM", "read_classes"]
