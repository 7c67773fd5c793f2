"""Fitting a mixture's components, and learning its weights under both protocols."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from seqprob.contracts import LanguageModel
from seqprob.data import Corpus, CorpusSource, Packed, Tokenizer, Vocabulary, as_corpus
from seqprob.evaluation.scoring import Protocol, event_scores
from seqprob.models.mixture import parts
from seqprob.models.mixture_weights import learn_context_weights, learn_weights
from seqprob.models.saved import describe_model, is_unfitted
from seqprob.ops.segments import repeat
from seqprob.runtime import ranks

Text = Corpus | Packed

_FEWEST_STREAM_EVENTS = 20


def places_to_fit(models: Sequence[LanguageModel], earlier: list[int], has_text: bool) -> list[int]:
    """The unfitted models and, given training text, those that the `earlier` fits had to fit."""
    if not models:
        raise ValueError("a mixture needs at least one model")
    places = [place for place, model in enumerate(models) if is_unfitted(model)]
    if has_text:
        return sorted({*places, *earlier})
    for place in places:
        if (kind := describe_model(models[place])["kind"]) != "MixtureLM":
            raise ValueError(f"the mixture's {kind} is not fitted; give training text too")
    return places


def read(source: CorpusSource | Packed | None, tokenizer: Tokenizer | None) -> Text | None:
    """Read once: every model needs the text, and it may come from an iterator."""
    if source is None or isinstance(source, Packed):
        return source
    return as_corpus(source, Tokenizer.of(tokenizer))


def fit_component(
    model: Any,
    train: Text | None,
    valid: Text | None,
    fixed: Vocabulary | None,
    tokenizer: Tokenizer | None,
) -> None:
    """Fit with the mixture's vocabulary if that is fixed, and else with its tokenizer."""
    if fixed is not None:
        model.fix_vocabulary(fixed)
    elif model._fixed is None:
        model._tokenizer = model._tokenizer or tokenizer
    model.fit(train, valid)


def held_out_scores(
    models: Sequence[LanguageModel], fixed: Vocabulary | None, text: Text
) -> list[Tensor]:
    """`[M, N]` under the sentence protocol and then, if it differs, under `stream`."""
    vocabulary = fixed or parts.united(models)
    agreed = fixed is not None or all(model.vocabulary == vocabulary for model in models)
    if isinstance(text, Packed) and not agreed:
        raise ValueError("the models' vocabularies differ, so valid must be text and not ids")
    sentences = vocabulary.encode_corpus(text).to(models[0].device)
    events = sentences.events(vocabulary.eos_id)

    def score(model: LanguageModel, protocol: Protocol) -> Tensor:
        words = parts.word_map(model, vocabulary)
        with ranks.alone():
            log_probs = event_scores(model, words.own_sentences(sentences), protocol)
        return words.divide(log_probs, events).double()

    alone = torch.stack([score(model, "sentence") for model in models])
    if not any(model.carries_state for model in models):
        return [alone]
    pairs = zip(models, alone, strict=True)
    return [alone, torch.stack([score(m, "stream") if m.carries_state else s for m, s in pairs])]


def learn(
    scores: list[Tensor], text: Text, vocabulary: Vocabulary, by_context: bool
) -> tuple[Tensor, Tensor | None]:
    """From `held_out_scores`, weights `[2, M]` and, if asked, `[2, V, M]` by the word before.

    A cache is worth far more in a document than in a sentence. So a sentence alone has the first
    weights, and a document's later sentences have the second.
    """
    sentences = vocabulary.encode_corpus(text).to(scores[0].device)
    later, before = later_events(sentences, False), words_before(sentences, vocabulary.bos_id)
    lessons = [(scores[0], before)]
    if len(scores) > 1 and later.sum() >= _FEWEST_STREAM_EVENTS:
        lessons.append((scores[1][:, later], before[later]))
    usual = torch.stack([learn_weights(log_probs) for log_probs, _ in lessons])
    if not by_context:
        return usual[[0, -1]], None
    pairs = zip(lessons, usual, strict=True)
    by_word = [learn_context_weights(*lesson, len(vocabulary), mean) for lesson, mean in pairs]
    return usual[[0, -1]], torch.stack(by_word)[[0, -1]]


def words_before(sentences: Packed, opening: int) -> Tensor:
    """`[N + B]`: the id before each event, with `opening` before a sentence's first."""
    return sentences.events(opening).roll(1)


def later_events(sentences: Packed, continues: bool) -> Tensor:
    """`[N + B]`: whether each event's sentence follows another in its document."""
    later = ~sentences.document_starts
    later[0] = continues
    return repeat(later, sentences.lengths + 1)
