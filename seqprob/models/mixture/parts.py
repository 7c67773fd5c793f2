"""The components of a mixture: which may be one, and how their states lie side by side."""

from collections.abc import Iterable, Sequence
from itertools import chain

import torch

from seqprob.contracts import LanguageModel, State
from seqprob.data import Tokenizer, Vocabulary
from seqprob.models.saved import SavedModel
from seqprob.models.word_maps import WordMap
from seqprob.ops.segments import offsets_of, split_list


def checked_components(models: Iterable[LanguageModel] | None) -> list[LanguageModel]:
    if isinstance(models, str | LanguageModel):
        raise ValueError("a mixture takes a list of language models")
    models = list(models or [])
    for model in models:
        if not isinstance(model, LanguageModel):
            raise ValueError(f"only language models can be mixed, not {type(model).__name__}")
        if not model.normalized:
            raise ValueError(
                f"this {type(model).__name__}'s scores do not sum to 1, so it cannot be mixed"
            )
    if len({model.device for model in models}) > 1:
        raise ValueError("the models must be on one device")
    return models


def chosen_tokenizer(models: Iterable[LanguageModel]) -> Tokenizer | None:
    """The first tokenizer that one of the models has, or has been told to use."""
    for model in models:
        if isinstance(model, SavedModel):
            vocabulary = model._vocabulary or model._fixed
            if tokenizer := (model._tokenizer if vocabulary is None else vocabulary.tokenizer):
                return tokenizer
        else:
            return model.vocabulary.tokenizer
    return None


def united(models: Sequence[LanguageModel]) -> Vocabulary:
    """The first model's vocabulary, with the others' words added."""
    vocabularies = [model.vocabulary for model in models]
    first = vocabularies[0]
    return (
        first
        if all(other == first for other in vocabularies)
        else Vocabulary.union(vocabularies)[0]
    )


@torch.inference_mode(False)  # the maps are kept, and may later index scores that have gradients
def word_map(model: LanguageModel, vocabulary: Vocabulary) -> WordMap:
    """Where a model's words are in `vocabulary`, which must hold them all."""
    own, size = model.vocabulary, len(vocabulary)
    if own == vocabulary:
        return WordMap(own, torch.arange(size, dtype=torch.int32, device=model.device), size)
    union, (_, places) = Vocabulary.union([vocabulary, own])
    if len(union) > size:
        raise ValueError(
            f"a component has the word {union.words[size]!r}, which the mixture's vocabulary lacks"
        )
    return WordMap(own, places.to(model.device), size)


def join_carried(parts: Sequence[State | None]) -> State:
    """What the components carry through a document, as one state that says where each begins."""
    states = [part or () for part in parts]
    return offsets_of(torch.tensor(list(map(len, states)))), *chain.from_iterable(states)


def split_carried(carried: State) -> list[State | None]:
    """The inverse of `join_carried`."""
    return [tuple(part) or None for part in split_list(list(carried[1:]), carried[0])]
