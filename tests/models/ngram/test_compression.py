import math

import pytest
import torch

import seqprob as sp
from seqprob.models.ngram.compression import relative_entropies
from seqprob.models.ngram.renormalising import renormalize
from tests.samples import zipf_sentences

TRAIN, TEST = zipf_sentences(1500, seed=0), zipf_sentences(200, seed=1)
PROMPTS = [line.split()[:n] for line in TEST[:40] for n in range(4)]


@pytest.fixture
def lm(device):
    return sp.NGramLM(4).to(device).fit(TRAIN)


def worst_total(model):
    return float(model.next_log_probs(PROMPTS).double().logsumexp(1).abs().max())


def test_cutoffs_drop_rare_ngrams_and_move_their_mass(lm):
    cut, counts = sp.NGramLM(4, cutoffs=[0, 1, 2]).fit(TRAIN), sp.NGramCounts(TRAIN, 4)
    expected = [int(counts.counts_of_counts(n)[n - 1 :].sum()) for n in (2, 3, 4)]
    assert cut.ngram_counts == [len(lm.vocabulary), *expected]
    assert cut.details == lm.details
    assert worst_total(cut) < 1e-5


def test_an_ngrams_relative_entropy_is_that_of_dropping_it():
    lm = sp.NGramLM(3, "witten_bell").fit(TRAIN[:100])
    tables, vocabulary = lm.backoff_tables, lm.vocabulary
    entropies = relative_entropies(tables, vocabulary.bos_id, vocabulary.eos_id)
    level = tables.trie.level(3)
    for row in range(level.stop - 1, level.stop - 200, -20):
        history = [vocabulary.words[i] for i in tables.trie.ngrams(slice(row, row + 1))[0, :2]]
        without = tables.select(torch.arange(len(tables.trie)) != row)
        renormalize(without)
        p, q = (
            m.next_log_probs([history], bos=False).double() for m in (lm, lm._like(without, {}))
        )
        expected = lm.score([history], bos=False, eos=False).exp() * (p.exp() * (p - q)).nansum()
        assert float(entropies[row]) == pytest.approx(float(expected), 1e-3)


def test_a_higher_threshold_gives_a_smaller_model_that_still_sums_to_one(lm):
    before = lm.score(TEST)
    models = [lm, *(lm.prune(threshold) for threshold in (1e-6, 1e-4, 10))]
    sizes = [sum(model.ngram_counts) for model in models]
    fits = [sp.perplexity(model, TRAIN).perplexity for model in models]
    assert sizes == sorted(set(sizes), reverse=True)
    assert sizes[-1] == len(lm.vocabulary)
    assert fits == sorted(fits)
    assert max(map(worst_total, models)) < 1e-5
    assert torch.equal(lm.score(TEST), before)


@pytest.mark.parametrize("size", [400, 1001, 5000])
def test_pruning_to_a_size(lm, size, tmp_path):
    lm.prune(size=size).save(tmp_path / "lm")
    loaded = sp.load(tmp_path / "lm")
    assert sum(loaded.ngram_counts) == size
    assert worst_total(loaded) < 1e-5
    assert lm.prune(size=10**9).ngram_counts == lm.ngram_counts


@pytest.mark.parametrize(
    "arguments", [{}, {"threshold": 0}, {"size": 3}, {"threshold": 1, "size": 999}]
)
def test_bad_pruning_arguments(lm, arguments):
    with pytest.raises(ValueError, match=r"threshold|size"):
        lm.prune(**arguments)


def test_quantising_is_small_close_and_saved(lm, tmp_path):
    lm.quantize().save(tmp_path / "lm")
    small = sp.load(tmp_path / "lm")
    assert small.size_bytes < 0.7 * lm.size_bytes
    assert sp.perplexity(small, TEST).perplexity == pytest.approx(
        sp.perplexity(lm, TEST).perplexity, 2e-3
    )
    assert worst_total(small) < 0.02
    assert small.prune(1e-4).backoff_tables.log_probs.data.dtype == torch.uint8


def test_impossible_events_stay_impossible():
    lm = sp.NGramLM(2, "mle").fit(["a b", "a c", "b"])
    for model in (lm.quantize(), lm.prune(1e-12)):
        assert model.score(["a b", "b a"]).tolist() == pytest.approx(
            [math.log(1 / 3), -math.inf], 1e-2
        )
