"""Language models over word embeddings, trained by gradients."""

from seqprob.models.neural.architectures import Architecture
from seqprob.models.neural.embeddings import Embeddings
from seqprob.models.neural.model import NeuralLM

__all__ = ["Architecture", "Embeddings", "NeuralLM"]
