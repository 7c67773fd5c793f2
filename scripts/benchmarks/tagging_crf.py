"""The CRF tagger's error rate and training time on English. It takes minutes."""

import time
from collections.abc import Iterator

import seqprob as sp

from .harness import Row, Setup, threads
from .tagging_accuracy import treebank


def rows(setup: Setup) -> Iterator[Row]:
    train, test = (treebank(setup, "en_ewt", split) for split in ("train", "test"))
    began = time.perf_counter()
    with threads(1):
        tagger = sp.CRFTagger().to(setup.device).fit(train)
    yield Row("fit CRFTagger on one thread, EWT", time.perf_counter() - began)
    ours, hmm = (sp.accuracy(one, test).accuracy for one in (tagger, sp.HMMTagger().fit(train)))
    job = f"CRFTagger, en_ewt upos: {ours:.2%} right"
    yield Row(job, 100 - 100 * ours, "HMMTagger", 100 - 100 * hmm, "% wrong")
