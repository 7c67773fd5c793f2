"""Scoring, tagging and the ops from threads, from forked workers and under Ctrl-C."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numba.core.caching
import pytest
import torch
from torch.utils.data import DataLoader

import seqprob as sp
from seqprob.ops.chain.cpu import schedule
from seqprob.runtime.jit import kernel
from tests.models.taggers.samples import TRAIN, toy_treebank
from tests.samples import zipf_sentences


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A function of a seed, with inputs large enough to go to the thread pool."""
    text, path = zipf_sentences(200, seed=0), tmp_path_factory.mktemp("shared") / "tagger"
    models = sp.NGramLM(3).fit(text), sp.HMM(4, iterations=2).fit(text)
    sp.HMMTagger().fit(TRAIN).save(path)
    tagger = sp.load(path)

    def work(seed):
        sentences, draw = zipf_sentences(100, seed) * 100, torch.Generator().manual_seed(seed)
        emissions = torch.randn(64, 80, 40, generator=draw).requires_grad_()
        transitions = torch.randn(40, 40, generator=draw)
        total = sp.ops.log_partition(emissions, transitions).sum()
        return [
            *(model.score(sentences) for model in models),
            tagger.best_tags(sp.Corpus.from_sentences(toy_treebank(100, seed) * 20)),
            sp.ops.viterbi(emissions, transitions).scores,
            total.detach(),
            sp.ops.marginals(emissions.detach(), transitions),
        ]

    return work


def test_threads_share_models_and_ops(job):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(job, range(4)))
    torch.testing.assert_close(results, list(map(job, range(4))))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_loader_workers_use_them_after_the_parent_has(job):
    expected = list(map(job, range(2)))
    loader = DataLoader(
        range(2), None, num_workers=2, collate_fn=job, multiprocessing_context="fork", timeout=60
    )
    torch.testing.assert_close(list(loader), expected)


def test_kernels_compile_where_no_cache_can_be_written():
    def double(x):
        return 2 * x

    refusal = PermissionError(13, "Read-only file system")
    locator = numba.core.caching._CacheLocator
    with mock.patch.object(locator, "ensure_cache_path", side_effect=refusal):
        assert kernel(double)(21) == 42


def test_kernels_run_where_the_cache_has_no_room():
    def triple(x):
        return 3 * x

    full = OSError(28, "No space left on device")
    with mock.patch.object(numba.core.caching.IndexDataCacheFile, "save", side_effect=full) as save:
        assert kernel(triple)(14) == 42
    assert save.called


def test_ctrl_c_does_not_wait_for_a_long_kernel(monkeypatch, request):
    # A process that a shell starts in the background ignores SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    released, finished = threading.Event(), []

    def long_kernel(*arguments):
        os.kill(os.getpid(), signal.SIGINT)
        finished.append((released.wait(60), threading.current_thread().daemon))
        return True

    monkeypatch.setattr(schedule, "scaled_forward", long_kernel)
    monkeypatch.setattr(schedule, "thread_count", lambda: 1)
    with pytest.raises(KeyboardInterrupt):
        sp.ops.log_partition(torch.zeros(64, 200, 512), torch.zeros(512, 512))
    assert not finished
    released.set()
    while any(t.daemon and t.name == "seqprob-worker" for t in threading.enumerate()):
        time.sleep(0.01)
    assert finished == [(True, True)]  # of two pieces, the second was dropped
