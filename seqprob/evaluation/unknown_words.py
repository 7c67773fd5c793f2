"""Naming the likely cause when a text is mostly unknown to a model."""

import re
import warnings
from collections.abc import Callable

from seqprob.data import UNK, Corpus, Packed, Vocabulary

_HIGH_RATE = 0.2
_FEWEST_TOKENS = 50
_SAMPLE = 1000

_REPAIRS: dict[str, Callable[[str], str]] = {
    "the text has capitals and the model has not; fit it with lower-casing": str.lower,
    "the model is in capitals and the text is not": str.upper,
    "the text is not tokenised as the training text was; see the prose tokenizer": (
        lambda word: re.sub(r"^\W+|\W+$", "", word).lower()
    ),
    "the words carry tags, as in word/TAG": lambda word: re.sub(r"[/_][^/_]+$", "", word),
}


def warn_of_unknown_words(vocabulary: Vocabulary, corpus: Corpus, packed: Packed) -> None:
    """Warn if very many of the tokens of `corpus`, encoded as `packed`, are unknown."""
    unknown = corpus.ids[packed.ids == vocabulary.unk_id]
    if corpus.token_count < _FEWEST_TOKENS or len(unknown) < _HIGH_RATE * corpus.token_count:
        return
    drawn = unknown[:: max(1, len(unknown) // _SAMPLE)].tolist()
    sample = [word for word in map(corpus.words.__getitem__, drawn) if word != UNK]
    rate = len(unknown) * len(sample) / len(drawn) / corpus.token_count
    if rate < _HIGH_RATE:
        return
    likely = "the training text is small, or of another language or kind"
    for cause, repair in _REPAIRS.items():
        if sum(repair(word) in vocabulary for word in sample) > len(sample) / 2:
            likely = cause
            break
    warnings.warn(f"{rate:.0%} of the words are unknown. Likely cause: {likely}", stacklevel=2)
