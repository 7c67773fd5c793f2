"""All that evaluation and decoding see of a model."""

from seqprob.contracts.language_model import LanguageModel, State
from seqprob.contracts.tagger import ScoredTags, Tagger
from seqprob.contracts.token_scores import TokenScores

__all__ = ["LanguageModel", "ScoredTags", "State", "Tagger", "TokenScores"]
