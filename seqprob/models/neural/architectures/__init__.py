"""The networks between the embeddings and the output layer."""

from seqprob.models.neural.architectures.base import Architecture
from seqprob.models.neural.architectures.fixed_context import FeedForward, LogBilinear
from seqprob.models.neural.architectures.recurrent import LSTM, Elman
from seqprob.models.neural.architectures.transformer import Transformer

__all__ = ["LSTM", "Architecture", "Elman", "FeedForward", "LogBilinear", "Transformer"]
