"""Text to tensors: corpora, vocabularies and tokenizers."""

from seqprob.data.corpus import Corpus
from seqprob.data.encoding import BOS, EOS, UNK
from seqprob.data.packed import Packed
from seqprob.data.sources import (
    CorpusSource,
    Sentences,
    as_corpus,
    corpus_blocks,
    pending_blocks,
    text_blocks,
)
from seqprob.data.text_files import TextFiles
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
    "TextFiles",
    "Tokenizer",
    "TokenizerSource",
    "Vocabulary",
    "VocabularySource",
    "as_corpus",
    "corpus_blocks",
    "encode_training_text",
    "pending_blocks",
    "text_blocks",
]
