"""The model that spells unknown words, for bits per byte."""

import warnings
from itertools import compress

from seqprob.data import CorpusSource, Tokenizer, Vocabulary, as_corpus
from seqprob.evaluation.byte_costs import BYTE_VALUES, as_bytes
from seqprob.models.ngram import FallbackWarning, NGramLM
from seqprob.runtime import ranks

_ORDER = 5


def fit_spelling(corpus: CorpusSource) -> NGramLM:
    """A byte n-gram model of a text's distinct words, which unknown words resemble."""
    corpus = as_corpus(corpus, Tokenizer())
    words = list(compress(corpus.words, corpus.word_counts().tolist()))
    model = NGramLM(_ORDER, vocabulary=Vocabulary(map(str, range(BYTE_VALUES))))
    with warnings.catch_warnings(), ranks.alone():
        warnings.simplefilter("ignore", FallbackWarning)  # few bytes are rare
        return model.fit(as_bytes(Tokenizer().normalize(words)))
