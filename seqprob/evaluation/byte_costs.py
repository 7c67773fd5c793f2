"""What puts models with different vocabularies on one scale: bytes, and the cost of spelling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from seqprob.contracts import LanguageModel
from seqprob.data import UNK, Packed, Vocabulary, subwords
from seqprob.data.tokenizer import SPACE
from seqprob.evaluation.scoring import ScoredPiece, event_scores, single_spaced
from seqprob.ops.segments import offsets_of, split_list
from seqprob.runtime import memory

BYTE_VALUES = 256


@dataclass(frozen=True)
class ByteCosts:
    """For B sentences, on the CPU.

    Attributes:
        bytes: `[B]`: the UTF-8 length of the single-spaced sentence, plus one for its newline.
        spelling: `[N + B]`, float64: the log-probability of an unknown word's spelling, or 0.
        unranked: Why the model's score plus `spelling` is not that of these bytes, if it is not.
    """

    bytes: Tensor
    spelling: Tensor
    unranked: str | None = None


def byte_costs(
    vocabulary: Vocabulary, piece: ScoredPiece, spelling: LanguageModel | None = None
) -> ByteCosts:
    """Measure a piece's text, and charge for the words that the model scored as `<unk>`.

    Args:
        vocabulary: That of the model that scored the piece.
        piece: From `scored_pieces`.
        spelling: A model whose ids 0 to 255 are bytes and whose sentences are words. By default
            each byte, and the end of the word, has the probability 1/257.
    """
    corpus, tokenizer = piece.corpus, vocabulary.tokenizer
    costs = torch.zeros(piece.sentences.event_count, dtype=torch.float64)
    if corpus is None or (
        tokenizer.definition and (not corpus.tokenizer or corpus.tokenizer.definition)
    ):
        no_bytes = torch.zeros(len(piece.sentences), dtype=torch.int64)
        return ByteCosts(no_bytes, costs, "the text was given as ids or subwords")
    words = replace(tokenizer, lowercase=False).normalize(corpus.words)
    sizes = torch.from_numpy(np.fromiter(map(len, map(str.encode, words)), np.int64, len(words)))
    if tokenizer.kind == "characters" and SPACE in words:
        sizes[words.index(SPACE)] = 1
    gaps = 1 if tokenizer.kind == "characters" else corpus.packed.lengths
    total = offsets_of(memory.gather(sizes, corpus.ids))[corpus.offsets].diff() + gaps
    if unranked := _reason_unranked(vocabulary, piece):
        return ByteCosts(total, costs, unranked)
    if not tokenizer.definition:
        places = (piece.sentences.ids == vocabulary.unk_id).nonzero()[:, 0].cpu()
        unknown, which = corpus.ids[places].unique(return_inverse=True)
        spelled = [" " if words[id_] == SPACE else words[id_] for id_ in unknown.tolist()]
        sentences = torch.searchsorted(corpus.offsets, places, right=True) - 1
        costs[places + sentences] = _spelling_log_probs(spelled, spelling)[which]
    return ByteCosts(total, costs)


def as_bytes(words: Sequence[str]) -> Packed:
    """Each word as a sentence whose ids are its UTF-8 bytes."""
    encoded = list(map(str.encode, words))
    ids = np.frombuffer(b"".join(encoded), np.uint8).astype(np.int32)
    lengths = torch.tensor(list(map(len, encoded)), dtype=torch.int64)
    return Packed(torch.from_numpy(ids), offsets_of(lengths))


def _spelling_log_probs(words: Sequence[str], spelling: LanguageModel | None) -> Tensor:
    spelled = as_bytes(words)
    if spelling is None or not words:
        return (spelled.lengths + 1).double() * -math.log(BYTE_VALUES + 1)
    return spelled.sum_events(event_scores(spelling, spelled).cpu())


def _reason_unranked(vocabulary: Vocabulary, piece: ScoredPiece) -> str | None:
    corpus, sentences, tokenizer = piece.corpus, piece.sentences, vocabulary.tokenizer
    assert corpus is not None
    if tokenizer.lowercase:
        return "the model lower-cases the text"
    if UNK in corpus.words and (corpus.ids == corpus.words.index(UNK)).any():
        return f"the text holds {UNK} in place of some words"
    if tokenizer.definition:
        ids = split_list(sentences.ids.tolist(), sentences.offsets)
        decoded = map(str.strip, subwords.join(tokenizer.definition, ids))
        if list(decoded) != list(map(str.strip, single_spaced(corpus))):
            return "the model's tokenizer loses part of the text"
    elif piece.log_probs.min() == -math.inf:
        unknown = sentences.events(vocabulary.eos_id) == vocabulary.unk_id
        if piece.log_probs[unknown].isinf().any():
            return f"the model lacks {UNK}"
    return None
