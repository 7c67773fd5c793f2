"""Perplexity document by document, for filtering a corpus."""

import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from seqprob.contracts import LanguageModel
from seqprob.data import Corpus, CorpusSource, Packed, Tokenizer
from seqprob.data.blocks import BLOCK_SIZE, Parsed, PendingBlock, gather_parts
from seqprob.data.file_parts import Reading, file_parts
from seqprob.data.sources import pending_blocks, read_blocks
from seqprob.data.text_files import as_text_files
from seqprob.evaluation.perplexity import Tally
from seqprob.evaluation.scoring import Protocol, ScoredPiece, scored_pieces
from seqprob.runtime.threads import parallel_stream


class DocumentScore(NamedTuple):
    document: int
    """Its number in the corpus, from 0."""
    sentences: int
    tokens: int
    oov: int
    log_prob: float
    perplexity: float | None
    """None if it has no words."""
    file: str | None = None


def perplexity_by_document(
    model: LanguageModel,
    corpus: CorpusSource | Packed,
    *,
    protocol: Protocol = "sentence",
    encoding: str = "utf-8",
) -> Iterator[DocumentScore]:
    """Each document's score as soon as it is known. The arguments are those of `perplexity`.

    A table's rows without words are given too, so that the scores align with the rows.
    """
    Tally(model, protocol)  # it refuses a model that has no perplexity
    register = Register()
    pieces = scored_pieces(model, corpus, protocol, encoding, read=register.read)
    scores = document_scores(pieces, model.vocabulary.unk_id)
    return scores if isinstance(corpus, Packed) else register.place(scores)


class Register:
    """Notes each document as it is read, since scoring sees only those that have words."""

    def __init__(self, documents: Iterable[tuple[str | None, bool]] = ()) -> None:
        self.waiting = deque(documents)  # the file of each, and whether it has words

    def read(self, source: CorpusSource, tokenizer: Tokenizer, encoding: str) -> Iterator[Corpus]:
        """The same as `corpus_blocks`."""

        def load(found: tuple[str | None, PendingBlock]) -> tuple[str | None, PendingBlock, Corpus]:
            return *found, found[1].read(keep_blanks=True)

        loaded = parallel_stream(load, _blocks_by_file(source, tokenizer, encoding))
        runs = gather_parts((self._note(*each) for each in loaded), BLOCK_SIZE)
        return read_blocks(map(partial(PendingBlock, tokenizer=tokenizer), runs))

    def _note(self, file: str | None, block: PendingBlock, corpus: Corpus) -> Parsed:
        filled = (corpus.offsets[corpus.document_offsets].diff() > 0).tolist()
        if block.continues and self.waiting:
            filled[0] |= self.waiting.pop()[1]
        self.waiting += ((file, has_words) for has_words in filled)
        return Parsed(lambda: corpus, block.size, block.continues)

    def place(self, scores: Iterator[DocumentScore]) -> Iterator[DocumentScore]:
        """The scores of the documents with words, numbered among all, and the others between."""
        if (score := next(scores, None)) is None:
            raise ValueError("the corpus is empty: it holds no words")
        number = 0
        while self.waiting:
            file, has_words = self.waiting.popleft()
            if has_words and score:
                yield score._replace(document=number, file=file)
                score = next(scores, None)
            else:
                yield DocumentScore(number, 0, 0, 0, 0.0, None, file)
            number += 1


def _blocks_by_file(
    source: CorpusSource, tokenizer: Tokenizer, encoding: str
) -> Iterator[tuple[str | None, PendingBlock]]:
    if (files := as_text_files(source, encoding)) is None:
        yield from ((None, block) for block in pending_blocks(source, tokenizer, encoding))
        return
    for path in files.files:
        parts = file_parts(path, files, Reading(BLOCK_SIZE, tokenizer))
        run = None
        for run in gather_parts(parts, BLOCK_SIZE):
            yield path, PendingBlock(run, tokenizer)
        if run is None and len(files.files) > 1:
            warnings.warn(f"{path} is empty", stacklevel=2)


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
