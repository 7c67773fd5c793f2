"""Exchange clustering, and class and cache models beside the n-gram model under them."""

import time
from collections.abc import Iterator
from functools import partial

import seqprob as sp
from seqprob.data import Packed
from seqprob.models.classes.membership import cluster

from .harness import Row, Setup, seconds, threads


def _clustering_seconds(
    train: Packed, vocabulary: sp.Vocabulary, classes: int, sweeps: int
) -> float:
    """One run, which is long enough to time."""
    counts = train.event_counts(len(vocabulary), vocabulary.eos_id)
    start = time.perf_counter()
    cluster(train, counts, vocabulary, classes, sweeps)
    return time.perf_counter() - start


def _read(setup: Setup, name: str) -> tuple[Packed, sp.Vocabulary]:
    corpus = sp.Corpus.read(setup.corpus(name, "train"))
    vocabulary = sp.Vocabulary.fit(corpus)
    return vocabulary.encode_corpus(corpus).to(setup.device), vocabulary


def rows(setup: Setup) -> Iterator[Row]:
    train, vocabulary = _read(setup, "ptb")
    model = sp.ClassLM(vocabulary=vocabulary).to(setup.device)
    words = sp.NGramLM(order=model.order, vocabulary=vocabulary).to(setup.device)
    fits = seconds(lambda: model.fit(train)), seconds(lambda: words.fit(train))
    yield Row("fit 5-grams of 256 classes, PTB", fits[0], "word 5-grams", fits[1])

    test = vocabulary.encode_corpus(setup.corpus("ptb", "test")).to(setup.device)
    scoring = [seconds(partial(sp.perplexity, one, test)) for one in (model, words)]
    yield Row("score with them, PTB test", scoring[0], "word 5-grams", scoring[1])

    valid = vocabulary.encode_corpus(setup.corpus("ptb", "valid")).to(setup.device)
    cache = sp.CacheLM(vocabulary=vocabulary).to(setup.device)
    yield Row("fit and tune a cache, PTB", seconds(lambda: cache.fit(train, valid)))
    streams = [seconds(partial(one.stream_log_probs, test)) for one in (cache, cache.background)]
    yield Row("stream PTB test through it", streams[0], "its trigrams alone", streams[1])
    yield Row(
        "mix it with word 5-grams", seconds(lambda: sp.MixtureLM([words, cache]).fit(valid=valid))
    )

    ours = min(_clustering_seconds(train, vocabulary, 256, model.sweeps) for _ in range(3))
    with threads(1):
        alone = min(_clustering_seconds(train, vocabulary, 256, model.sweeps) for _ in range(3))
    yield Row("find 256 classes, PTB", ours, "one thread", alone)
    yield Row(
        "find 1,000 classes in 10 sweeps, mixed",
        _clustering_seconds(*_read(setup, "mixed"), 1000, 10),
    )
