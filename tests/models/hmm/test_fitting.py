"""Counting and Baum-Welch."""

import math
from itertools import pairwise

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

import seqprob as sp
from tests.models.contract import TEST, TRAIN, close

UNSMOOTHED = {"transition_prior": 0, "emission_prior": 0, "smoothing": 0}
TRUE = (
    [0.7, 0.3, 0.0],
    [[0.6, 0.3, 0.1], [0.0, 0.7, 0.3], [0.4, 0.1, 0.5]],
    [[0.7, 0.1, 0.1, 0.1], [0.1, 0.6, 0.2, 0.1], [0.05, 0.05, 0.2, 0.7]],
)


def tagged(*lines):
    return [[tuple(token.rsplit("/", 1)) for token in line.split()] for line in lines]


def never_falls(history):
    return len(history) > 1 and all(after > before - 1e-6 for before, after in pairwise(history))


def test_counting_gives_relative_frequencies(device):
    model = sp.HMM(**UNSMOOTHED).to(device)
    model.fit(
        tagged(
            "They/PNP used/VVD to/TO0 can/VVI fish/NN2 in/PRP those/DT0 towns/NN2 ./PUN",
            "But/CJC now/AV0 few/DT0 people/NN2 fish/VVB in/PRP these/DT0 areas/NN2 ./PUN",
        )
    )
    transitions, emissions = (table.exp() for table in model.log_tables)
    names = [*model.state_names, "end"]

    def nonzero(row):
        return {name: p for name, p in zip(names, row.tolist(), strict=False) if p}

    after_nouns = nonzero(transitions[names.index("NN2")])
    assert after_nouns == pytest.approx({"PRP": 0.25, "PUN": 0.5, "VVB": 0.25})
    assert nonzero(transitions[names.index("PUN")]) == {"end": 1}
    assert nonzero(transitions[-1]) == pytest.approx({"PNP": 0.5, "CJC": 0.5})
    assert nonzero(emissions[model.vocabulary["fish"]]) == pytest.approx({"NN2": 0.25, "VVB": 1})


def test_one_unknown_word_does_not_spoil_the_rest():
    model = sp.HMM().fit(tagged("the/D cat/N sat/V", "the/D dog/N ran/V"))
    assert model.decode("the yak sat").states == [["D", "N", "V"]]


def test_unknown_words_take_the_place_of_words_seen_once():
    model = sp.HMM(states=10).fit(TRAIN)
    after_article, after_noun = model.next_log_probs(["the", "the cat"])[:, model.vocabulary.unk_id]
    assert 0.01 < after_article.exp() < 0.06  # 3% of the nouns are new
    assert after_noun < after_article - 2


@pytest.mark.parametrize("prior", [0.0, 0.5])
def test_baum_welch_takes_the_steps_that_hmmlearn_takes(device, prior):
    peer = pytest.importorskip("hmmlearn.hmm").CategoricalHMM(
        3, n_iter=4, tol=0, init_params="", startprob_prior=1 + prior, transmat_prior=1 + prior
    )
    start = [np.random.default_rng(n).dirichlet(np.ones(4 if n == 2 else 3), 3) for n in range(3)]
    peer.startprob_, peer.transmat_, peer.emissionprob_ = tables = start[0][0], *start[1:]
    draw = np.random.default_rng(0)
    sentences = [draw.integers(4, size=draw.integers(1, 30)).tolist() for _ in range(40)]
    settings = UNSMOOTHED | {"transition_prior": prior, "iterations": 4, "tolerance": 0}
    model = sp.HMM.from_tables(*tables, **settings).to(device).refine(sentences)
    peer.fit(np.concatenate(sentences)[:, None], list(map(len, sentences)))
    transitions, emissions = (table.exp().cpu().numpy() for table in model.log_tables)
    np.testing.assert_allclose(transitions[:3, :3], peer.transmat_, rtol=1e-9)
    np.testing.assert_allclose(transitions[3, :3], peer.startprob_, rtol=1e-9)
    np.testing.assert_allclose(emissions[:4].T, peer.emissionprob_, rtol=1e-9)


def test_baum_welch_finds_the_model_that_made_the_data():
    true = sp.HMM.from_tables(*TRUE)
    train, test = ([[int(w) for w, _ in s] for s in true.sample(300, 60, seed)] for seed in (0, 1))
    model = sp.HMM(states=3, end=False, restarts=3, tolerance=1e-6, **UNSMOOTHED).fit(train)
    assert never_falls(model.history)
    assert (true.score(test).sum() - model.score(test).sum()) / (300 * 60) < 0.003


def test_the_objective_never_falls_under_priors():
    assert never_falls(sp.HMM(states=6, emission_prior=0.3, tolerance=0).fit(TRAIN).history)


def test_a_row_that_em_empties_still_scores():
    start = [1, 0], [[0.5, 0.5], [0.5, 0.5]], [[1, 0], [0, 1]]
    model = sp.HMM.from_tables(*start, **UNSMOOTHED).refine([[0, 1]])
    assert never_falls(model.history)
    assert model.score([[0, 1]]) == 0
    assert model.score([[0, 1, 1]]).isfinite()


def test_refining_keeps_forbidden_transitions_and_refuses_impossible_text():
    model = sp.HMM.from_tables(*TRUE, iterations=3).refine(["0 1 2 3", "3 3 0"])
    assert model.log_tables.transitions[1, 0] == -math.inf
    with pytest.raises(ValueError, match="1 of the training sentences are impossible"):
        sp.HMM.from_tables(*TRUE).refine(["0 1", "0 zzz"])


def test_it_stops_by_the_tolerance_or_the_iterations():
    assert len(sp.HMM(states=4, iterations=7, tolerance=0).fit(TRAIN).history) == 7
    gains = np.diff(sp.HMM(states=4, tolerance=0.01).fit(TRAIN).history)
    assert gains[-1] < 0.01 <= gains[:-1].min()


def test_held_out_text_stops_overfitting():
    settings = {"states": 30, "tolerance": 0, "iterations": 300, "smoothing": 0.01}
    train = [" ".join(map(str, row)) for row in np.random.default_rng(0).integers(20, size=(90, 8))]
    stopped = sp.HMM(**settings).fit(train[:40], valid=train[40:65])
    unstopped = sp.HMM(**settings).fit(train[:40])
    assert len(stopped.history) < len(unstopped.history)
    assert stopped.score(train[65:]).sum() > unstopped.score(train[65:]).sum()


def test_restarts_keep_the_best_and_seeds_differ():
    def objective(**settings):
        return sp.HMM(states=5, iterations=8, **settings).fit(TRAIN).history[-1]

    singles, bests = ([objective(seed=s, restarts=n) for s in range(6)] for n in (1, 4))
    assert len(set(singles)) == 6
    assert all(best >= single for best, single in zip(bests, singles, strict=True))
    assert bests != singles


def test_a_large_vocabulary_starts_from_word_classes():
    draw = np.random.default_rng(0)
    text = [[f"{kind}{draw.integers(20)}" for kind in "abc"] for _ in range(400)]
    paths = sp.HMM(states=3, iterations=1).fit(text).decode(text).states
    assert len(set(map(tuple, paths))) == 1
    assert len(set(paths[0])) == 3


def test_a_lexicon_names_the_states_and_restricts_the_words():
    lexicon = {
        "the": ["D"],
        "a": ["D"],
        "old": ["A"],
        "cat": ["N"],
        "saw": ["N", "V"],
        "sat": ["V"],
    }
    model = sp.HMM(lexicon=lexicon, restarts=3).fit(TRAIN)
    assert model.state_names == ["A", "D", "N", "V"]
    assert model.decode("the old dog saw a cat").states == [["D", "A", "N", "V", "D", "N"]]
    assert model.log_tables.emissions[model.vocabulary["saw"]].isfinite().tolist() == [0, 0, 1, 1]
    close(model.next_log_probs(TEST).logsumexp(1), torch.zeros(len(TEST)))


@pytest.mark.parametrize(
    "setting",
    [
        {"states": 0},
        {"states": 5000},
        {"iterations": 1.5},
        {"restarts": 0},
        {"seed": -1},
        {"tolerance": -1},
        {"emission_prior": math.nan},
        {"end": "no"},
        {"lexicon": {"the": "DT"}},
        {"lexicon": ["the"]},
    ],
    ids=str,
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=f"^{next(iter(setting))} must"):
        sp.HMM(**setting)


@pytest.mark.parametrize("damage", [torch.Tensor.half, torch.neg, lambda table: table * math.nan])
def test_a_file_whose_tables_are_not_log_probabilities_is_refused(tmp_path, damage):
    sp.HMM.from_tables(*TRUE).save(tmp_path / "good")
    with safe_open(tmp_path / "good", "pt") as file:
        tensors, metadata = {name: file.get_tensor(name) for name in file.keys()}, file.metadata()  # noqa: SIM118
    tensors["tables.emissions"] = damage(tensors["tables.emissions"])
    save_file(tensors, tmp_path / "bad", metadata)
    with pytest.raises(ValueError, match="damaged"):
        sp.load(tmp_path / "bad")
