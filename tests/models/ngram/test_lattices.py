import math
import random
from itertools import product

import pytest
import torch

import seqprob as sp
from tests.models.contract import TRAIN

pytestmark = pytest.mark.filterwarnings("ignore::seqprob.models.ngram.FallbackWarning")

WORDS = ["the", "a", "old", "cat", "dog", "sat", "saw", "zzz", "yyy"]


def random_lattices(seed):
    draw = random.Random(seed)

    def position():
        return {word: draw.uniform(-2, 0) for word in draw.sample(WORDS, draw.randint(1, 4))}

    return [[position() for _ in range(length)] for length in (4, 0, 1, 6, 2)]


def enumerated(model, positions):
    sentences = list(map(list, product(*positions)))
    own = [sum(map(dict.get, positions, words)) for words in sentences]
    return sentences, model.score(sentences).cpu() + torch.tensor(own, dtype=torch.float64)


@pytest.mark.parametrize("smoothing", ["modified_kneser_ney", "stupid_backoff"])
@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_both_searches_match_enumeration(order, smoothing, device):
    model, lattices = sp.NGramLM(order, smoothing).to(device).fit(TRAIN), random_lattices(order)
    results = model.viterbi(lattices, beam=256), model.log_partition(lattices, beam=256)
    for positions, best, total in zip(lattices, *results, strict=True):
        sentences, scores = enumerated(model, positions)
        assert best.words == sentences[scores.argmax()]
        assert best.score == pytest.approx(float(scores.max()), abs=1e-4)
        assert float(total) == pytest.approx(float(scores.logsumexp(0)), abs=1e-4)


def test_sentences_are_split_into_runs_without_a_trace(monkeypatch):
    model, lattices = sp.NGramLM(3).fit(TRAIN), random_lattices(0) * 2
    whole = model.viterbi(lattices)
    monkeypatch.setattr("seqprob.models.ngram.lattices._ARCS_AT_ONCE", 7)
    assert model.viterbi(lattices) == whole


def test_a_narrow_beam_gives_a_real_path_and_a_lower_bound():
    model, positions = sp.NGramLM(4).fit(TRAIN), random_lattices(1)[3]
    sentences, scores = enumerated(model, positions)
    (best,) = model.viterbi([positions], beam=1)
    assert best.score == pytest.approx(float(scores[sentences.index(best.words)]), abs=1e-4)
    assert model.log_partition([positions], beam=1) < scores.logsumexp(0)


@pytest.mark.parametrize("order", [2, 4])
def test_plain_words_and_impossible_sentences(order):
    model = sp.NGramLM(order, "mle").fit(TRAIN)
    lattices = [["the", ["sat", "cat"], ("ran", "the")], ["sat", ["the", "a"]]]
    best, impossible = model.viterbi(lattices)
    assert best.words == ["the", "cat", "ran"]
    assert impossible == ([], -math.inf)
    assert model.log_partition(lattices).tolist() == pytest.approx([best.score, -math.inf])
    assert model.viterbi([]) == []


@pytest.mark.parametrize("bad", ["a b", ["a b"], [[[]]], [[[1]]], [[{"a": math.nan}]], [[3]]])
def test_malformed_lattices_are_refused(bad):
    with pytest.raises(ValueError, match="candidate"):
        sp.NGramLM(2).fit(TRAIN).viterbi(bad)
