"""Putting a language model to work: generating, predicting, rescoring and correcting."""

from seqprob.decoding.beams import beam_search
from seqprob.decoding.correction import Corrector
from seqprob.decoding.prediction import fill_gap, predict, top_k_accuracy
from seqprob.decoding.rescoring import rescore, tune_rescoring, word_error_rate
from seqprob.decoding.sampling import generate
from seqprob.decoding.surprisal_tables import surprisal

__all__ = [
    "Corrector",
    "beam_search",
    "fill_gap",
    "generate",
    "predict",
    "rescore",
    "surprisal",
    "top_k_accuracy",
    "tune_rescoring",
    "word_error_rate",
]
