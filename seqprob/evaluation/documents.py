"""Perplexity document by document, for filtering a corpus."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from seqprob.contracts import LanguageModel
from seqprob.data import CorpusSource, Packed
from seqprob.evaluation.perplexity import Tally
from seqprob.evaluation.scoring import Protocol, ScoredPiece, scored_pieces


class DocumentScore(NamedTuple):
    document: int
    """Its number in the corpus, from 0. Documents without words are not counted."""
    sentences: int
    tokens: int
    oov: int
    log_prob: float
    perplexity: float


def perplexity_by_document(
    model: LanguageModel,
    corpus: CorpusSource | Packed,
    *,
    protocol: Protocol = "sentence",
    encoding: str = "utf-8",
) -> Iterator[DocumentScore]:
    """Each document's score as soon as it is known. The arguments are those of `perplexity`."""
    Tally(model, protocol)  # it refuses a model that has no perplexity
    pieces = scored_pieces(model, corpus, protocol, encoding)
    return document_scores(pieces, model.vocabulary.unk_id)


def document_scores(pieces: Iterable[ScoredPiece], unk_id: int) -> Iterator[DocumentScore]:
    """Add up scored pieces, where a document may span several."""
    number, last = 0, np.zeros((0, 4))
    for piece in pieces:
        totals = _totals(piece, unk_id)
        if piece.continues and len(last):
            totals[0] += last[0]
        else:
            totals = np.concatenate([last, totals])
        yield from _scores(number, totals[:-1])
        number, last = number + len(totals) - 1, totals[-1:]
    yield from _scores(number, last)


def _totals(piece: ScoredPiece, unk_id: int) -> np.ndarray:
    """`[documents, 4]`: sentences, events, unknown words and log-probability."""
    sentences = piece.sentences
    unknown = sentences.sum_events((sentences.events(-1) == unk_id).float())
    columns = [torch.ones_like(unknown), sentences.lengths + 1, unknown]
    values = torch.stack([*columns, sentences.sum_events(piece.log_probs)], 1).numpy(force=True)
    return np.add.reduceat(values, sentences.document_offsets[:-1].numpy(force=True))


def _scores(first: int, totals: np.ndarray) -> Iterator[DocumentScore]:
    counts, log_probs = totals[:, :3].astype(np.int64), totals[:, 3]
    with np.errstate(over="ignore"):
        perplexities = np.exp(-log_probs / counts[:, 1])
    numbers = range(first, first + len(totals))
    return map(
        DocumentScore, numbers, *counts.T.tolist(), log_probs.tolist(), perplexities.tolist()
    )
