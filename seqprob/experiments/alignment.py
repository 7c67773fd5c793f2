"""The costs of characters and subwords, added up for each word of the test text."""

import numpy as np
import torch
from torch import Tensor

from seqprob.data import Corpus, subwords
from seqprob.data.tokenizer import SPACE
from seqprob.evaluation.scoring import single_spaced
from seqprob.ops.segments import offsets_of, owners


def word_costs(costs: Tensor, tokens: Corpus, words: Corpus) -> Tensor | None:
    """From one cost for each event of `tokens` to one for each of `words`, if they line up."""
    kind = tokens.tokenizer.kind if tokens.tokenizer else None
    if kind not in ("characters", "subwords") or tokens.tokenizer == words.tokenizer:
        return costs if torch.equal(tokens.offsets, words.offsets) else None
    sentences = owners(tokens.packed.lengths)
    places = (
        _character_words(tokens, sentences)
        if kind == "characters"
        else _subword_words(tokens, words)
    )
    if places is None or (places >= words.packed.lengths[sentences]).any():
        return None
    starts, ends = words.packed.event_offsets, tokens.packed.event_offsets[1:] - 1
    targets = torch.empty(len(costs), dtype=torch.int64)
    targets[torch.arange(tokens.token_count) + sentences] = starts[sentences] + places
    targets[ends] = starts[1:] - 1
    return costs.new_zeros(words.packed.event_count).index_add_(0, targets, costs)


def _character_words(tokens: Corpus, sentences: Tensor) -> Tensor:
    """Each token's word within its sentence. A space goes with the word that it ends."""
    gaps = offsets_of(tokens.ids == (tokens.words.index(SPACE) if SPACE in tokens.words else -1))
    return gaps[:-1] - gaps[tokens.offsets[sentences]]


def _subword_words(tokens: Corpus, words: Corpus) -> Tensor | None:
    """The same, by where each subword ends."""
    assert tokens.tokenizer is not None
    texts = single_spaced(words)
    encoder = subwords.encoder(tokens.tokenizer.definition)
    places = []
    for text, cut in zip(texts, encoder.encode_batch(texts, add_special_tokens=False), strict=True):
        gaps = np.flatnonzero(np.frombuffer(text.encode("utf-32-le"), np.uint32) == ord(" "))
        places.append(gaps.searchsorted(np.array(cut.offsets).reshape(-1, 2)[:, 1]))
    same = list(map(len, places)) == tokens.packed.lengths.tolist()
    return torch.from_numpy(np.concatenate(places)) if same else None
