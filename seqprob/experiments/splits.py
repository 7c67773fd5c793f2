"""The training, validation and test text of an experiment, in one vocabulary."""

from typing import NamedTuple

from seqprob.data import (
    UNK,
    Corpus,
    CorpusSource,
    Packed,
    Tokenizer,
    TokenizerSource,
    Vocabulary,
    VocabularySource,
    as_corpus,
)

_HELD_OUT = 0.05


class Splits(NamedTuple):
    vocabulary: Vocabulary
    train: Packed
    valid: Packed
    test: Corpus


def make_splits(
    train: CorpusSource,
    valid: CorpusSource | None,
    test: CorpusSource | None,
    vocabulary: VocabularySource,
    tokenizer: TokenizerSource,
    min_count: int | None,
    max_size: int | None,
) -> Splits:
    """See `compare`. All the text is read first, so that a bad file stops nothing half-way."""
    if vocabulary is not None:
        if min_count is not None or max_size is not None:
            raise ValueError("a fixed vocabulary cannot also be cut by count or size")
        vocabulary = Vocabulary.of(vocabulary, tokenizer)
        tokenizer = vocabulary.tokenizer
    tokenizer = Tokenizer.of(tokenizer or getattr(train, "tokenizer", None))
    train = as_corpus(train, tokenizer)
    valid, test = (None if part is None else as_corpus(part, tokenizer) for part in (valid, test))

    missing = (valid is None) + (test is None)
    if len(train) <= missing:
        raise ValueError(
            f"the training text has only {len(train)} sentence{'s' * (len(train) > 1)}, too few "
            "to hold some out; give valid and test text, or use the prose tokenizer on raw text"
        )
    if test is None:
        train, test = train.split(_HELD_OUT)
    if valid is None:
        train, valid = train.split(_HELD_OUT)

    if vocabulary is None:
        if min_count is None:
            # Words seen once stand for the unknown ones, unless the text has its own.
            as_given = UNK in tokenizer.normalize(train.words)
            min_count = 1 if as_given or tokenizer.definition or train.holds_ids else 2
        vocabulary = Vocabulary.fit(train, tokenizer, min_count=min_count, max_size=max_size)
    return Splits(vocabulary, vocabulary.encode(train), vocabulary.encode(valid), test)
