"""The one evaluator for every language model."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import torch

from seqprob.contracts import LanguageModel
from seqprob.data import CorpusSource, Packed
from seqprob.evaluation.byte_costs import byte_costs
from seqprob.evaluation.scoring import Protocol, ScoredPiece, scored_pieces
from seqprob.runtime import ranks
from seqprob.runtime.progress import progress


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
    protocol: str
    """`sentence`, or `stream` if the model could carry its state through each document."""
    bytes: int
    """The UTF-8 length of the single-spaced sentences, each with a newline; 0 for ids."""
    bits_per_byte: float | None
    """With unknown words charged for their spelling, so that any vocabularies compare."""
    unranked: str | None
    """Why `bits_per_byte` is None, if it is."""


def perplexity(
    model: LanguageModel,
    corpus: CorpusSource | Packed,
    *,
    protocol: Protocol = "sentence",
    spelling: LanguageModel | None = None,
    encoding: str = "utf-8",
) -> PerplexityReport:
    """Score a corpus, block by block. Inside `distributed()` the ranks share it, and the report.

    Args:
        model: A fitted model.
        corpus: A path, a `Corpus`, sentences, or ids that the model's vocabulary encoded.
        protocol: `sentence` scores each alone; `stream` carries state through each document.
        spelling: From `fit_spelling`, for bits per byte. By default all bytes are equally likely.
        encoding: Of the file, if `corpus` is a path.
    """
    tally = Tally(model, protocol, spelling)
    with progress("Scoring") as advance:
        for piece in scored_pieces(model, corpus, protocol, encoding, shared=True):
            tally.add(piece)
            advance(len(piece.log_probs))
    tally.add_other_ranks()
    return tally.report()


class Tally:
    """Running totals over a model's scored pieces. See `perplexity` for the arguments."""

    def __init__(
        self, model: LanguageModel, protocol: Protocol, spelling: LanguageModel | None = None
    ) -> None:
        self.vocabulary, self.protocol, self.spelling = model.vocabulary, protocol, spelling
        if not model.normalized:
            raise ValueError(
                "this model's scores do not sum to 1, so it has no perplexity; use `score`, "
                "or another smoother"
            )
        self.totals: Any = Counter()  # of floats too
        self.unranked: str | None = None

    def add(self, piece: ScoredPiece) -> None:
        log_probs, vocabulary = piece.log_probs, self.vocabulary
        unknown = piece.sentences.events(vocabulary.eos_id) == vocabulary.unk_id
        costs = byte_costs(vocabulary, piece, self.spelling)
        self.unranked = self.unranked or costs.unranked
        self.totals.update(
            known=log_probs.masked_fill(unknown, 0).sum(dtype=torch.float64).item(),
            unknown=log_probs[unknown].sum(dtype=torch.float64).item(),
            spelling=costs.spelling.sum().item(),
            bytes=int(costs.bytes.sum()),
            events=len(log_probs),
            oov=int(unknown.sum()),
            sentences=len(piece.sentences),
        )

    def add_other_ranks(self) -> None:
        parts = ranks.gather((self.totals, self.unranked))
        self.totals, self.unranked = Counter(), None
        for totals, unranked in parts:
            self.totals.update(totals)
            self.unranked = self.unranked or unranked

    def report(self) -> PerplexityReport:
        totals = self.totals
        log_prob, events, oov = totals["known"] + totals["unknown"], totals["events"], totals["oov"]
        if not events:
            raise ValueError("the corpus is empty: it holds no words")
        bits = -(log_prob + totals["spelling"]) / math.log(2)
        return PerplexityReport(
            perplexity=_per_event(log_prob, events),
            perplexity_without_oov=_per_event(totals["known"], events - oov),
            tokens=events,
            oov=oov,
            oov_rate=oov / events,
            sentences=totals["sentences"],
            log_prob=log_prob,
            protocol=self.protocol,
            bytes=totals["bytes"],
            bits_per_byte=None if self.unranked else bits / totals["bytes"],
            unranked=self.unranked,
        )


def _per_event(log_prob: float, events: int) -> float:
    try:
        return math.exp(-log_prob / events)
    except OverflowError:
        return math.inf
