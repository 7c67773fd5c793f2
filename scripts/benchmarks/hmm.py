"""A Baum-Welch iteration beside hmmlearn's, and the default HMM's fit on PTB."""

import time
from collections.abc import Iterator

import numpy as np

import seqprob as sp

from .harness import Row, Setup, seconds, threads


def baum_welch_iteration(setup: Setup, states: int = 64) -> Iterator[Row]:
    """Both sides take one E step and one M step from the same tables."""
    from hmmlearn.hmm import CategoricalHMM

    from seqprob.models.hmm.estimation import expected_counts

    corpus = sp.Corpus.read(setup.corpus("brown", "train"))
    model = sp.HMM(states, iterations=2, end=False).to(setup.device).fit(corpus)
    sentences, tables = model.vocabulary.encode(corpus).to(setup.device), model.log_tables
    estimator = model._estimator(sentences, model.state_names, tables.emissions.dtype)

    def iterate() -> object:
        return estimator.log_prior(estimator.maximize(expected_counts(tables, sentences)[0]))

    peer = CategoricalHMM(states, n_iter=1, init_params="", implementation="scaling")
    starts = tables.transitions[-1, :-1], tables.transitions[:-1, :-1], tables.emissions.T
    peer.startprob_, peer.transmat_, peer.emissionprob_ = (
        table.double().softmax(-1).cpu().contiguous().numpy() for table in starts
    )
    peer.n_features = len(model.vocabulary)
    began = time.perf_counter()
    peer.fit(sentences.ids.cpu().numpy().astype(np.int64)[:, None], sentences.lengths.tolist())
    theirs = time.perf_counter() - began

    job = f"Baum-Welch iteration, {states} states, Brown"
    with threads(1):
        yield Row(f"{job}, {setup.device.type}, one thread", seconds(iterate), "hmmlearn", theirs)
    if setup.device.type == "cpu":
        yield Row(f"{job}, all threads", seconds(iterate), "hmmlearn", theirs)


def rows(setup: Setup) -> Iterator[Row]:
    yield from baum_welch_iteration(setup)
    train, valid, test = (setup.corpus("ptb", split) for split in ("train", "valid", "test"))
    began = time.perf_counter()
    model = sp.HMM().to(setup.device).fit(train, valid)
    yield Row(f"HMM() on PTB: fit, {len(model.history)} iterations", time.perf_counter() - began)
    for name, path in (("validation", valid), ("test", test)):
        yield Row(
            f"HMM() on PTB: {name} perplexity", sp.perplexity(model, path).perplexity, unit=""
        )
