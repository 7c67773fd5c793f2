"""The one evaluator for every language model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from seqprob.contracts.language_model import LanguageModel, inference
from seqprob.data import CorpusSource, Packed, Vocabulary, corpus_blocks
from seqprob.evaluation.unknown_words import warn_of_unknown_words
from seqprob.runtime.progress import progress

_PIECE_EVENTS = 1 << 20


@dataclass(frozen=True)
class PerplexityReport:
    """A model's fit to a corpus, pooled over all its events."""

    perplexity: float
    """exp(-log_prob / tokens). It is infinite if any event is impossible."""
    perplexity_without_oov: float
    """The same over the events that are not unknown words."""
    tokens: int
    """The number of events: every word, and the end of every sentence."""
    oov: int
    """How many events were scored as `<unk>`."""
    oov_rate: float
    """oov / tokens."""
    sentences: int
    log_prob: float
    """The natural log of the corpus's probability."""
    protocol: str = "sentence"
    """`sentence`: the model saw one sentence at a time."""


@inference
def perplexity(
    model: LanguageModel, corpus: CorpusSource | Packed, *, encoding: str = "utf-8"
) -> PerplexityReport:
    """Score a corpus, block by block.

    Args:
        model: A fitted model.
        corpus: A path, a `Corpus`, sentences, or ids that the model's vocabulary encoded.
        encoding: Of the file, if `corpus` is a path.
    """
    vocabulary = model.vocabulary
    if not model.normalized:
        raise ValueError(
            "this model's scores do not sum to 1, so it has no perplexity; use `score`, "
            "or another smoother"
        )
    known_total = unknown_total = 0.0
    events = unknown = sentences = 0
    with progress("Scoring") as advance:
        for block in _encoded_blocks(vocabulary, corpus, encoding):
            for piece in block.to(model.device).pieces(_PIECE_EVENTS):
                log_probs = model.event_log_probs(piece)
                is_unknown = piece.events(vocabulary.eos_id) == vocabulary.unk_id
                known_total += float(log_probs.masked_fill(is_unknown, 0).sum(dtype=torch.float64))
                unknown_total += float(log_probs[is_unknown].sum(dtype=torch.float64))
                events, unknown = events + len(log_probs), unknown + int(is_unknown.sum())
                sentences += len(piece)
                advance(len(log_probs))
    return PerplexityReport(
        perplexity=_per_event(known_total + unknown_total, events),
        perplexity_without_oov=_per_event(known_total, events - unknown),
        tokens=events,
        oov=unknown,
        oov_rate=unknown / events,
        sentences=sentences,
        log_prob=known_total + unknown_total,
    )


def _encoded_blocks(
    vocabulary: Vocabulary, corpus: CorpusSource | Packed, encoding: str
) -> Iterator[Packed]:
    if isinstance(corpus, Packed):
        yield vocabulary.encode_corpus(corpus)
        return
    for number, block in enumerate(corpus_blocks(corpus, vocabulary.tokenizer, encoding)):
        packed = vocabulary.encode(block)
        if number == 0:
            warn_of_unknown_words(vocabulary, block, packed)
        yield packed


def _per_event(log_prob: float, events: int) -> float:
    try:
        return math.exp(-log_prob / events)
    except OverflowError:
        return math.inf
