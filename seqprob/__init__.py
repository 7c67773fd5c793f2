"""Probabilistic sequence models in PyTorch."""

from typing import TYPE_CHECKING

from seqprob.runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from seqprob import ops as ops
    from seqprob.contracts import LanguageModel as LanguageModel
    from seqprob.contracts import Tagger as Tagger
    from seqprob.data import Corpus as Corpus
    from seqprob.data import TextFiles as TextFiles
    from seqprob.data import Tokenizer as Tokenizer
    from seqprob.data import Vocabulary as Vocabulary
    from seqprob.decoding import Corrector as Corrector
    from seqprob.decoding import beam_search as beam_search
    from seqprob.decoding import fill_gap as fill_gap
    from seqprob.decoding import generate as generate
    from seqprob.decoding import predict as predict
    from seqprob.decoding import rescore as rescore
    from seqprob.decoding import surprisal as surprisal
    from seqprob.decoding import top_k_accuracy as top_k_accuracy
    from seqprob.decoding import tune_rescoring as tune_rescoring
    from seqprob.decoding import word_error_rate as word_error_rate
    from seqprob.decoding.fusion import FusionProcessor as FusionProcessor
    from seqprob.evaluation import accuracy as accuracy
    from seqprob.evaluation import ambiguity as ambiguity
    from seqprob.evaluation import perplexity as perplexity
    from seqprob.evaluation import perplexity_by_document as perplexity_by_document
    from seqprob.experiments import compare as compare
    from seqprob.models.base import BaseLM as BaseLM
    from seqprob.models.cache import CacheLM as CacheLM
    from seqprob.models.classes import ClassLM as ClassLM
    from seqprob.models.hmm import HMM as HMM
    from seqprob.models.hugging_face import HuggingFaceLM as HuggingFaceLM
    from seqprob.models.loading import load as load
    from seqprob.models.mixture import MixtureLM as MixtureLM
    from seqprob.models.neural import Architecture as Architecture
    from seqprob.models.neural import Embeddings as Embeddings
    from seqprob.models.neural import NeuralLM as NeuralLM
    from seqprob.models.ngram import NGramCounts as NGramCounts
    from seqprob.models.ngram import NGramLM as NGramLM
    from seqprob.models.ngram import smoothers as smoothers
    from seqprob.models.spelling import fit_spelling as fit_spelling
    from seqprob.models.tables import Tables as Tables
    from seqprob.models.taggers import CRF as CRF
    from seqprob.models.taggers import BaseTagger as BaseTagger
    from seqprob.models.taggers import CRFTagger as CRFTagger
    from seqprob.models.taggers import HMMTagger as HMMTagger
    from seqprob.models.taggers import UnigramTagger as UnigramTagger
    from seqprob.runtime.ranks import distributed as distributed

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "ops": ["ops"],
        "data": ["Corpus", "TextFiles", "Tokenizer", "Vocabulary"],
        "contracts": ["LanguageModel", "Tagger"],
        "evaluation": ["accuracy", "ambiguity", "perplexity", "perplexity_by_document"],
        "decoding": [
            "Corrector",
            "beam_search",
            "fill_gap",
            "generate",
            "predict",
            "rescore",
            "surprisal",
            "word_error_rate",
            "top_k_accuracy",
            "tune_rescoring",
        ],
        "decoding.fusion": ["FusionProcessor"],
        "models.cache": ["CacheLM"],
        "models.mixture": ["MixtureLM"],
        "models.hugging_face": ["HuggingFaceLM"],
        "runtime.ranks": ["distributed"],
        "experiments": ["compare"],
        "models.base": ["BaseLM"],
        "models.spelling": ["fit_spelling"],
        "models.tables": ["Tables"],
        "models.loading": ["load"],
        "models.ngram": ["NGramCounts", "NGramLM", "smoothers"],
        "models.hmm": ["HMM"],
        "models.classes": ["ClassLM"],
        "models.neural": ["Architecture", "Embeddings", "NeuralLM"],
        "models.taggers": ["CRF", "BaseTagger", "CRFTagger", "HMMTagger", "UnigramTagger"],
    },
)
