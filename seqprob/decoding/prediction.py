"""Suggesting words: the next one, the rest of one, or one for a gap."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, overload

import torch
from torch import Tensor

from seqprob.contracts.inference import inference
from seqprob.contracts.language_model import LanguageModel, State
from seqprob.data import Corpus, CorpusSource, Packed, Tokenizer, corpus_blocks
from seqprob.decoding.stepping import check_model, continuation_log_probs, likeliest, rows_at_once
from seqprob.decoding.tokens import as_texts, token_text
from seqprob.decoding.word_search import likeliest_words, state_after_words
from seqprob.ops.segments import offsets_of, owners, pad, ranges
from seqprob.runtime.checks import check_integer
from seqprob.runtime.threads import even_ranges

_GAP_CANDIDATES = 100
_RUN = 64  # words that one hypothesis goes through, where the model's context allows
_CONTEXTS_AT_ONCE = 1 << 12


class Suggestion(NamedTuple):
    word: str
    log_prob: float


@dataclass(frozen=True)
class TopKReport:
    """`accuracy[k]` is the fraction of `words` that were among the first k suggestions."""

    accuracy: dict[int, float]
    words: int


@overload
def predict(  # type: ignore[overload-overlap]
    model: LanguageModel, context: str = ..., k: int = ..., *, prefix: str = ...
) -> list[Suggestion]: ...
@overload
def predict(
    model: LanguageModel, context: Sequence[str], k: int = ..., *, prefix: str | Sequence[str] = ...
) -> list[list[Suggestion]]: ...
def predict(
    model: LanguageModel,
    context: str | Sequence[str] = "",
    k: int = 10,
    *,
    prefix: str | Sequence[str] = "",
) -> list[Suggestion] | list[list[Suggestion]]:
    """The k likeliest next words, best first, with log P(word | context).

    `<unk>`, `</s>` and impossible words are never suggested. A character or subword model spells
    whole words, by beam search.

    Args:
        model: Any language model.
        context: The sentence so far. Several give a list for each.
        k: The most words to give.
        prefix: What has been typed of the word: one for all contexts, or one for each.
    """
    check_model(model)
    check_integer("k", k, 1)
    contexts, prefixes = as_texts("context", context), as_texts("prefix", prefix)
    prefixes *= len(contexts) if isinstance(prefix, str) else 1
    if len(prefixes) != len(contexts):
        raise ValueError(f"{len(prefixes)} prefixes do not fit {len(contexts)} contexts")
    if not set(" \t\n").isdisjoint("".join(prefixes)):
        raise ValueError("a prefix is the start of one word, and holds no space")
    found = _predict(model, contexts, prefixes, k)
    return found[0] if isinstance(context, str) else found


@inference
def _predict(
    model: LanguageModel, contexts: list[str], prefixes: list[str], k: int
) -> list[list[Suggestion]]:
    text, typed = token_text(model.vocabulary), any(prefixes)
    if not text.whole_words:
        return [
            list(map(Suggestion._make, w)) for w in likeliest_words(model, contexts, prefixes, k)
        ]
    results = []
    for begin, end in even_ranges(len(contexts), rows_at_once(model, typed)):
        state = model.state_after(contexts[begin:end])
        if typed:
            best = _completions(model, state, prefixes[begin:end], k)
        else:
            best = likeliest(model, state, k, model.vocabulary.special_ids)
        results += _suggestions(model.vocabulary.words, *best)
    return results


def _suggestions(words: list[str], log_probs: Tensor, ids: Tensor) -> list[list[Suggestion]]:
    return [
        [
            Suggestion(words[id_], value)
            for value, id_ in zip(*row, strict=True)
            if value > -math.inf
        ]
        for row in zip(log_probs.tolist(), ids.tolist(), strict=True)
    ]


def _completions(
    model: LanguageModel, state: State, prefixes: list[str], k: int
) -> tuple[Tensor, Tensor]:
    text = token_text(model.vocabulary)
    matches = list(map(text.starting_with, model.vocabulary.tokenizer.normalize(prefixes)))
    ids = torch.cat(matches).to(model.device)
    counts = ids.new_tensor(list(map(len, matches)))
    table = pad(model.predict_at(state, owners(counts), ids), counts, None, -math.inf)  # type: ignore[arg-type]
    log_probs, columns = table.topk(min(k, table.shape[1]))
    return log_probs, pad(ids, counts, None, 0).gather(1, columns)


@overload
def fill_gap(  # type: ignore[overload-overlap]
    model: LanguageModel,
    left: str,
    right: str,
    k: int = ...,
    *,
    candidates: int | Sequence[str] | None = ...,
    eos: bool = ...,
) -> list[Suggestion]: ...
@overload
def fill_gap(
    model: LanguageModel,
    left: Sequence[str],
    right: Sequence[str],
    k: int = ...,
    *,
    candidates: int | Sequence[str] | None = ...,
    eos: bool = ...,
) -> list[list[Suggestion]]: ...
def fill_gap(
    model: LanguageModel,
    left: str | Sequence[str],
    right: str | Sequence[str],
    k: int = 10,
    *,
    candidates: int | Sequence[str] | None = None,
    eos: bool = True,
) -> list[Suggestion] | list[list[Suggestion]]:
    """The k likeliest words for a gap, with log P(word | both sides) among the candidates.

    Args:
        model: Any language model.
        left: The sentence before the gap. Several give a list for each.
        right: The sentence after it; as many as `left`.
        k: The most words to give.
        candidates: The words to choose from, or how many of the likeliest after `left`. By
            default a sparse word model, such as an n-gram model, tries all its words, and any
            other model 100.
        eos: Whether the sentence ends after `right`.
    """
    check_model(model)
    check_integer("k", k, 1)
    lefts, rights = as_texts("left", left), as_texts("right", right)
    if len(lefts) != len(rights):
        raise ValueError(f"{len(rights)} right sides do not fit {len(lefts)} left sides")
    lists: Sequence[list[str] | None]
    if candidates is None and model.sparse and token_text(model.vocabulary).whole_words:
        lists = [None] * len(lefts)
    elif candidates is None or isinstance(candidates, int):
        count = max(k, _GAP_CANDIDATES) if candidates is None else candidates
        check_integer("candidates", count, 1)
        lists = [[one.word for one in found] for found in predict(model, lefts, count)]
    else:
        lists = [list(dict.fromkeys(as_texts("candidates", candidates)))] * len(lefts)
    found = [_fill(model, *gap, k, eos) for gap in zip(lefts, rights, lists, strict=True)]
    return found[0] if isinstance(left, str) else found


@inference
def _fill(
    model: LanguageModel, left: str, right: str, words: list[str] | None, k: int, eos: bool
) -> list[Suggestion]:
    text, vocabulary = token_text(model.vocabulary), model.vocabulary
    if words is None:
        words, size = vocabulary.words, len(vocabulary)
        fillers = Packed(torch.arange(size), torch.arange(size + 1))
    else:
        fillers = text.encode(words, first=not left.strip())
    rest = text.encode([right], first=False).ids.tolist() + [vocabulary.eos_id] * eos
    after = torch.tensor(rest[: model.context_length]).long()  # later tokens ignore the gap
    table = torch.cat([fillers.padded(-1), after.expand(len(fillers), -1)], 1).to(model.device)
    tokens = Packed(table[table >= 0], offsets_of((table >= 0).sum(1)))
    rows = table.new_zeros(len(table))
    scores = continuation_log_probs(model, model.state_after([left]), rows, tokens)
    if words is vocabulary.words:
        scores[vocabulary.special_ids] = -math.inf
    log_probs, places = (scores - scores.logsumexp(0).nan_to_num(neginf=0)).topk(min(k, len(words)))
    return _suggestions(words, log_probs[None], places[None])[0]


def top_k_accuracy(
    model: LanguageModel,
    corpus: CorpusSource,
    k: int | Sequence[int] = (1, 3, 10),
    encoding: str = "utf-8",
) -> TopKReport:
    """How often each word of a corpus is among `predict`'s first k suggestions.

    Sentence ends are not counted, and an unknown word is a miss. For a character or subword model
    the words are what lies between spaces, so its figures compare with a word model's.
    """
    check_model(model)
    sizes: list[Any] = list(k) if isinstance(k, Sequence) and len(k) else [k]
    for size in sizes:
        check_integer("k", size, 1, 1 << 20)
    whole_words, most = token_text(model.vocabulary).whole_words, max(sizes)
    reader = model.vocabulary.tokenizer if whole_words else Tokenizer()
    find, hits, words = _word_hits if whole_words else _spelled_hits, torch.zeros(most).long(), 0
    for block in corpus_blocks(corpus, reader, encoding):
        hits += find(model, block, most)
        words += block.token_count
    return TopKReport({size: int(hits[:size].sum()) / words for size in sizes}, words)


@inference
def _word_hits(model: LanguageModel, corpus: Corpus, k: int) -> Tensor:
    """`[k]`: how many words were the first suggestion, the second, and so on."""
    sentences = model.vocabulary.encode(corpus).to(model.device)
    hits = torch.zeros(k, dtype=torch.long, device=model.device)
    runs = _runs(sentences, model.context_length)
    for batch in runs[(runs[:, 0] - runs[:, 2]).argsort()].split(rows_at_once(model)):
        (places, firsts, ends), state = batch.T, model.start(len(batch))
        while True:
            words = sentences.ids[places].long()
            log_probs, ids = likeliest(model, state, k, model.vocabulary.special_ids)
            right = (ids == words[:, None]) & (log_probs > -math.inf)
            hits[: ids.shape[1]] += right[places >= firsts].sum(0)
            if not len(going := (places + 1 < ends).nonzero()[:, 0]):
                break
            state = model.advance(model.reorder(state, going), words[going])
            places, firsts, ends = places[going] + 1, firsts[going], ends[going]
    return hits.cpu()


def _runs(sentences: Packed, context: int | None) -> Tensor:
    """`[R, 3]`: where to start reading, the first word to count, and the end, for runs of words.

    A long sentence is several runs, which go through the model side by side.
    """
    context = len(sentences.ids) if context is None else context
    size = max(_RUN, 4 * context)
    counts = (sentences.lengths + size - 1) // size
    starts, ends = (part[owners(counts)] for part in (sentences.offsets, sentences.offsets[1:]))
    firsts = starts + size * ranges(torch.zeros_like(counts), counts)
    return torch.stack([starts.maximum(firsts - context), firsts, ends.minimum(firsts + size)], 1)


@inference
def _spelled_hits(model: LanguageModel, corpus: Corpus, k: int) -> Tensor:
    if corpus.holds_ids or (corpus.tokenizer and not corpus.tokenizer.cuts_like(Tokenizer())):
        raise ValueError("a character or subword model's accuracy needs text, or words")
    hits = [0] * k
    for contexts, words, past in _questions(model, corpus):
        found = likeliest_words(model, contexts, [""] * len(words), k, past)
        for word, own in zip(model.vocabulary.tokenizer.normalize(words), found, strict=True):
            if word in (suggested := [spelling for spelling, _ in own]):
                hits[suggested.index(word)] += 1
    return torch.tensor(hits)


def _questions(
    model: LanguageModel, corpus: Corpus
) -> Iterator[tuple[list[str], list[str], State | None]]:
    """Batches of contexts, the words that follow them, and the state before the contexts.

    If the model's context has no limit, a long line is read once, in runs that carry the state.
    """
    limit = model.context_length
    openings = (words[:_RUN] for words in corpus) if limit is None else corpus
    pairs = (pair for words in openings for pair in _contexts(words, limit))
    while batch := list(islice(pairs, _CONTEXTS_AT_ONCE)):
        contexts, words = map(list, zip(*batch, strict=True))
        yield contexts, words, None
    for line in corpus if limit is None else ():
        past = None
        for start in range(_RUN, len(line), _RUN):
            past = state_after_words(model, [" ".join(line[start - _RUN : start])], past)
            run = line[start : start + _RUN]
            yield [context for context, _ in _contexts(run, None)], run, past


def _contexts(words: list[str], tokens: int | None) -> Iterator[tuple[str, str]]:
    """Each word, after enough of the text before it to hold this many tokens."""
    for place, word in enumerate(words):
        start = 0 if tokens is None else max(place - tokens - 1, 0)
        yield " ".join(["", *words[start:place]]), word
