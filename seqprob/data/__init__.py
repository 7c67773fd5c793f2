"""Text to tensors: corpora, vocabularies and tokenizers."""

from seqprob.data.corpus import Corpus
from seqprob.data.encoding import BOS, EOS, UNK
from seqprob.data.packed import Packed
from seqprob.data.sources import CorpusSource, Sentences, as_corpus, corpus_blocks
from seqprob.data.tokenizer import Tokenizer, TokenizerSource
from seqprob.data.vocabulary import Vocabulary, VocabularySource, encode_training_text

__all__ = [
    "BOS",
    "EOS",
    "UNK",
    "Corpus",
    "CorpusSource",
    "Packed",
    "Sentences",
    "Tokenizer",
    "TokenizerSource",
    "Vocabulary",
    "VocabularySource",
    "as_corpus",
    "corpus_blocks",
    "encode_training_text",
]
