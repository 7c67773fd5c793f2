"""Language models over word embeddings, trained by gradients."""

from seqprob.models.neural.model import NeuralLM

__all__ = ["NeuralLM"]
