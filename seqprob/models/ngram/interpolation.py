"""Merging a linear mixture of back-off models into one."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from seqprob.data import CorpusSource, Packed, Vocabulary
from seqprob.models.mixture_weights import learn_weights, mix, scaled_weights
from seqprob.models.ngram.renormalising import renormalize
from seqprob.models.word_maps import WordMap
from seqprob.ops import trie as trie_ops
from seqprob.ops.trie import BackoffTables, Column, Trie
from seqprob.runtime.progress import progress
from seqprob.runtime.threads import parallel_map


class _Component(NamedTuple):
    """A model over the union's ids."""

    tables: BackoffTables
    words: WordMap

    def score_ngrams(self, ngrams: Tensor) -> Tensor:
        ngrams = ngrams[:, -self.tables.trie.order :]
        log_probs = trie_ops.score_ngrams(self.tables, self.words.own_ids(ngrams))
        return self.words.divide(log_probs, ngrams[:, -1])

    def score_text(self, text: Packed, eos: int) -> Tensor:
        ids, own = self.words.own_ids(text.ids), self.words.own
        log_probs, _ = trie_ops.score(self.tables, ids, text.offsets, own.bos_id, own.eos_id)
        return self.words.divide(log_probs, text.events(eos))


def interpolate(
    models: Sequence[tuple[BackoffTables, Vocabulary]],
    valid: CorpusSource | None,
    weights: Sequence[float] | None,
) -> tuple[BackoffTables, Vocabulary, dict[str, Any]]:
    """See `NGramLM.interpolate`."""
    _check(models, valid, weights)
    given = None if weights is None else scaled_weights(weights, len(models))
    device = models[0][0].trie.device
    vocabulary, maps = Vocabulary.union([own for _, own in models])
    maps, size = [word_map.to(device) for word_map in maps], len(vocabulary)
    components = [
        _Component(tables.decoded(), WordMap(own, word_map, size))
        for (tables, own), word_map in zip(models, maps, strict=True)
    ]
    if valid is not None:
        text = vocabulary.encode_corpus(valid).to(device)
        events = torch.stack([part.score_text(text, vocabulary.eos_id) for part in components])
    shares = learn_weights(events) if given is None else given.to(device)

    trie, rows = trie_ops.merge([part.tables.trie for part in components], maps, size)
    tables = BackoffTables(
        trie,
        Column(_listed_log_probs(trie, components, shares)),
        Column(_closed_contexts(trie, components, rows)),
    )
    renormalize(tables)

    details: dict[str, Any] = {"weights": shares.tolist()}
    if valid is not None:
        ends = vocabulary.bos_id, vocabulary.eos_id
        merged, _ = trie_ops.score(tables, text.ids, text.offsets, *ends)
        details["mixture_perplexity"] = float(mix(events, shares).mean().neg().exp())
        details["merged_perplexity"] = float(merged.double().mean().neg().exp())
    return tables, vocabulary, details


def _check(
    models: Sequence[tuple[BackoffTables, Vocabulary]],
    valid: CorpusSource | None,
    weights: Sequence[float] | None,
) -> None:
    if len(models) < 2:
        raise ValueError("interpolation needs at least two models")
    if len({tables.trie.device for tables, _ in models}) > 1:
        raise ValueError("the models must be on one device")
    if weights is None and valid is None:
        raise ValueError("give weights, or valid text to learn them on")


def _listed_log_probs(trie: Trie, components: Sequence[_Component], weights: Tensor) -> Tensor:
    log_probs = torch.empty(len(trie), dtype=torch.float32, device=trie.device)

    def fill(rows: slice) -> None:
        ngrams = trie.ngrams(rows)
        log_probs[rows] = mix(torch.stack([c.score_ngrams(ngrams) for c in components]), weights)

    with progress("Interpolating", len(trie)) as advance:
        for order in range(1, trie.order + 1):
            parallel_map(fill, trie.row_chunks(order), trie.device)
            advance(len(log_probs[trie.level(order)]))
    return log_probs


def _closed_contexts(trie: Trie, components: Sequence[_Component], rows: list[Tensor]) -> Tensor:
    """Back-off weights to start from: -inf where that is every component's, and else 0."""
    closed_in = torch.zeros(len(trie.first) - 1, dtype=torch.int32, device=trie.device)
    for part, own_rows in zip(components, rows, strict=True):
        backoffs = part.tables.backoffs.data
        closed_in[own_rows[: len(backoffs)][backoffs == -math.inf]] += 1
    return torch.where(closed_in == len(components), -math.inf, 0.0).float()
