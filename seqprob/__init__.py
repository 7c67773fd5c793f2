"""Probabilistic sequence models in PyTorch."""

from typing import TYPE_CHECKING

from seqprob.runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from seqprob import ops as ops
    from seqprob.contracts import LanguageModel as LanguageModel
    from seqprob.contracts import Tagger as Tagger
    from seqprob.data import Corpus as Corpus
    from seqprob.data import Tokenizer as Tokenizer
    from seqprob.data import Vocabulary as Vocabulary
    from seqprob.evaluation import accuracy as accuracy
    from seqprob.evaluation import ambiguity as ambiguity
    from seqprob.evaluation import perplexity as perplexity
    from seqprob.experiments import compare as compare
    from seqprob.models.base import BaseLM as BaseLM
    from seqprob.models.classes import ClassLM as ClassLM
    from seqprob.models.hmm import HMM as HMM
    from seqprob.models.loading import load as load
    from seqprob.models.neural import NeuralLM as NeuralLM
    from seqprob.models.ngram import NGramCounts as NGramCounts
    from seqprob.models.ngram import NGramLM as NGramLM
    from seqprob.models.ngram import smoothers as smoothers
    from seqprob.models.tables import Tables as Tables
    from seqprob.models.taggers import CRF as CRF
    from seqprob.models.taggers import BaseTagger as BaseTagger
    from seqprob.models.taggers import CRFTagger as CRFTagger
    from seqprob.models.taggers import HMMTagger as HMMTagger
    from seqprob.models.taggers import UnigramTagger as UnigramTagger

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "ops": ["ops"],
        "data": ["Corpus", "Tokenizer", "Vocabulary"],
        "contracts": ["LanguageModel", "Tagger"],
        "evaluation": ["accuracy", "ambiguity", "perplexity"],
        "experiments": ["compare"],
        "models.base": ["BaseLM"],
        "models.tables": ["Tables"],
        "models.loading": ["load"],
        "models.ngram": ["NGramCounts", "NGramLM", "smoothers"],
        "models.hmm": ["HMM"],
        "models.classes": ["ClassLM"],
        "models.neural": ["NeuralLM"],
        "models.taggers": ["CRF", "BaseTagger", "CRFTagger", "HMMTagger", "UnigramTagger"],
    },
)
