"""A corpus's events under a model, in pieces of bounded size."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from seqprob.contracts.inference import inference
from seqprob.contracts.language_model import LanguageModel, State
from seqprob.data import Corpus, CorpusSource, Packed, Tokenizer, Vocabulary, corpus_blocks
from seqprob.data.sources import pending_blocks, read_blocks
from seqprob.evaluation.unknown_words import warn_of_unknown_words
from seqprob.ops.segments import split_list
from seqprob.runtime import ranks

Protocol = Literal["sentence", "stream"]
"""A model sees one sentence at a time, or carries its state through each document."""

Deal = Callable[[Iterable[Any]], Iterator[Any]]
Read = Callable[[CorpusSource, Tokenizer, str], Iterator[Corpus]]

_PIECE_EVENTS = 1 << 20
_SHARED_EVENTS, _SHARED_BYTES = 1 << 15, 1 << 18  # small, for every rank to get some


@dataclass(frozen=True)
class Piece:
    """Consecutive sentences of a corpus.

    Attributes:
        sentences: In the model's ids.
        corpus: The same sentences as text, if they came as text. For a subword model its tokens
            are the words between spaces.
        continues: The first document goes on from the piece before.
    """

    sentences: Packed
    corpus: Corpus | None
    continues: bool


@dataclass(frozen=True)
class ScoredPiece(Piece):
    """With `log_probs[N + B]`, on the model's device as `sentences` is."""

    log_probs: Tensor


def check_protocol(protocol: str) -> None:
    if protocol not in get_args(Protocol):
        raise ValueError(f"the protocol must be sentence or stream, not {protocol!r}")


def scored_pieces(
    model: LanguageModel,
    corpus: CorpusSource | Packed,
    protocol: Protocol = "sentence",
    encoding: str = "utf-8",
    *,
    shared: bool = False,
    read: Read = corpus_blocks,
) -> Iterator[ScoredPiece]:
    """The log-probability of every event, without gradients or dropout.

    With `shared`, each rank gets other pieces, and whole documents where state runs through them.
    Otherwise `read` gives the blocks.
    """
    check_protocol(protocol)
    deal = None
    if shared and ranks.world_size() > 1:
        deal = partial(_own_share, by_document=protocol == "stream" and model.carries_state)
    carried = None
    for piece in _pieces(model.vocabulary, corpus, encoding, deal, read):
        sentences = piece.sentences.to(model.device)
        log_probs, carried = _score(
            model, sentences, protocol, carried if piece.continues else None
        )
        yield ScoredPiece(sentences, piece.corpus, piece.continues, log_probs)


def event_scores(
    model: LanguageModel, corpus: CorpusSource | Packed, protocol: Protocol = "sentence"
) -> Tensor:
    """`[N + B]`: the log-probability of every event of a corpus."""
    return torch.cat([piece.log_probs for piece in scored_pieces(model, corpus, protocol)])


@inference
def _score(
    model: LanguageModel, sentences: Packed, protocol: Protocol, carried: State | None
) -> tuple[Tensor, State | None]:
    if protocol == "stream":
        return model.stream_log_probs(sentences, carried)
    return model.event_log_probs(sentences), None


def _own_share(items: Iterable[Any], by_document: bool) -> Iterator[Any]:
    """This rank's blocks or pieces, dealt round robin."""
    turn = -1
    for item in items:
        turn += turn < 0 or not (by_document and item.continues)
        if turn % ranks.world_size() == ranks.rank():
            yield item
    ranks.require_same(turn)


def _pieces(
    vocabulary: Vocabulary,
    corpus: CorpusSource | Packed,
    encoding: str,
    deal: Deal | None,
    read: Read,
) -> Iterator[Piece]:
    if isinstance(corpus, Packed):
        whole = Piece(vocabulary.encode_corpus(corpus), None, False)
        yield from deal(_cut(whole, _SHARED_EVENTS)) if deal else _cut(whole, _PIECE_EVENTS)
        return
    subwords = bool(vocabulary.tokenizer.definition)
    reader = Tokenizer(nfc=False) if subwords else vocabulary.tokenizer
    if deal:
        pending = pending_blocks(corpus, reader, encoding, block_size=_SHARED_BYTES)
        blocks = read_blocks(deal(pending))
    else:
        blocks = read(corpus, reader, encoding)
    for number, block in enumerate(blocks):
        tokens = block
        if subwords and block.tokenizer and block.tokenizer.cuts_like(reader):
            # Subword models are charged for the same single-spaced text as all the others.
            tokens = Corpus.from_sentences(single_spaced(block), vocabulary.tokenizer)
            tokens = replace(tokens, document_offsets=block.document_offsets)
        sentences = vocabulary.encode(tokens)
        if number == 0:
            warn_of_unknown_words(vocabulary, tokens, sentences)
        whole = Piece(sentences, None if block.holds_ids else block, block.continues)
        yield from _cut(whole, _PIECE_EVENTS)


def single_spaced(corpus: Corpus) -> list[str]:
    """Each sentence's tokens, with a space between them."""
    tokens = list(map(corpus.words.__getitem__, corpus.ids.tolist()))
    return list(map(" ".join, split_list(tokens, corpus.offsets)))


def _cut(block: Piece, events: int) -> Iterator[Piece]:
    if block.sentences.event_count <= events:
        yield block
        return
    opens, begin = block.sentences.document_starts, 0
    opens[0] = not block.continues
    for sentences in block.sentences.pieces(events):
        end = begin + len(sentences)
        yield Piece(sentences, block.corpus and block.corpus[begin:end], not opens[begin])
        begin = end
