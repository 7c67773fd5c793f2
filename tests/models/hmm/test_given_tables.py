"""Models made from known probabilities, against textbook answers and enumeration."""

import itertools
import math
from collections import Counter

import pytest
import torch

import seqprob as sp
from tests.models.contract import close

H0 = [0.6, 0.4], [[0.7, 0.3], [0.2, 0.8]], [[0.9, 0.1], [0.25, 0.75]]
ENDING = [0.6, 0.4], [[0.5, 0.3], [0.0, 0.5]], H0[2], [0.2, 0.5]

# Jurafsky and Martin's excerpt of the Wall Street Journal tables.
TAGS = ["NNP", "MD", "VB", "JJ", "NN", "RB", "DT"]
START = [0.2767, 0.0006, 0.0031, 0.0453, 0.0449, 0.0510, 0.2026]
ARCS = [
    [0.3777, 0.0110, 0.0009, 0.0084, 0.0584, 0.0090, 0.0025],
    [0.0008, 0.0002, 0.7968, 0.0005, 0.0008, 0.1698, 0.0041],
    [0.0322, 0.0005, 0.0050, 0.0837, 0.0615, 0.0514, 0.2231],
    [0.0356, 0.0004, 0.0001, 0.0733, 0.4509, 0.0036, 0.0036],
    [0.0096, 0.0176, 0.0014, 0.0086, 0.1216, 0.0177, 0.0068],
    [0.0068, 0.0102, 0.1011, 0.1012, 0.0120, 0.0728, 0.0479],
    [0.1147, 0.0021, 0.0002, 0.2157, 0.4744, 0.0102, 0.0017],
]
WORDS = {
    "Janet": {"NNP": 0.000032},
    "will": {"MD": 0.308431, "VB": 0.000028, "NN": 0.0002},
    "back": {"VB": 0.000672, "JJ": 0.00034, "NN": 0.000223, "RB": 0.010446},
    "the": {"NNP": 0.000048, "JJ": 0.000097, "NN": 0.000006, "DT": 0.506099},
    "bill": {"VB": 0.000028, "NN": 0.002337},
}


def test_janet_will_back_the_bill():
    emissions = [[tags.get(tag, 0) for tags in WORDS.values()] for tag in TAGS]
    model = sp.HMM.from_tables(
        START, ARCS, emissions, symbols=WORDS, state_names=TAGS, partial=True
    )
    states, log_probs = model.decode("Janet will back the bill")
    assert states == [["NNP", "MD", "VB", "DT", "NN"]]
    assert log_probs.item() == pytest.approx(-33.838867, abs=1e-6)
    assert model.score("Janet will back the bill").item() == pytest.approx(-33.301286, abs=1e-6)
    tables = model.log_tables
    arguments = tables.emissions[None, :5], tables.transitions[:7, :7], tables.transitions[7, :7]
    paths, scores = sp.ops.kbest(*arguments, k=2)
    second = [TAGS[state] for state in paths[0, 1]]
    assert second == ["NNP", "MD", "RB", "DT", "NN"]
    joint = model.joint_log_probs([list(zip(WORDS, second, strict=True))])
    assert [joint.item(), scores[0, 1].item()] == pytest.approx([-34.179638] * 2, abs=1e-6)


def test_race_after_to_is_a_verb():
    model = sp.HMM.from_tables(
        [1, 0, 0],
        [[0, 0.34, 0.021], [0, 0, 0], [0, 0, 0]],
        [[1, 0], [0, 0.00003], [0, 0.00041]],
        symbols=["to", "race"],
        state_names=["TO", "VB", "NN"],
        partial=True,
    )
    assert model.decode("to race").states == [["TO", "VB"]]
    with pytest.raises(ValueError, match="partial tables"):
        model.sample()


def test_without_an_end_a_sequence_is_scored_given_its_length(device):
    model = sp.HMM.from_tables(*H0).to(device)
    assert model.score([[0] * 2000]).item() == pytest.approx(-832.929835, abs=1e-6)
    assert model.score([[0], [0, 1], []]).exp().tolist() == pytest.approx([0.64, 0.2213, 1])
    states, log_probs = model.decode([[0], [0, 1], []])
    assert states == [["0"], ["0", "1"], []]
    assert log_probs.exp().tolist() == pytest.approx([0.54, 0.1215, 1])
    assert not model.normalized
    assert {len(sentence) for sentence in model.sample(20, max_length=7)} == {7}


def test_an_impossible_sentence_has_no_states_and_no_nan():
    model = sp.HMM.from_tables([1, 0], torch.eye(2), torch.eye(2))
    assert model.score(["0 1 0", "0", "zzz"]).tolist() == [-math.inf, 0, -math.inf]
    assert model.decode(["0 1", "0 0"]).states == [[], ["0", "0"]]
    assert not model.posteriors("0 1")[0].any()
    assert (model.next_log_probs("0 1") == -math.inf).all()


def test_a_state_far_behind_still_predicts():
    model = sp.HMM.from_tables([0.5, 0.5], torch.eye(2), [[1, 0], [1e-20, 1]])
    log_prob = model.next_log_probs([[0] * 40])[0, 1].item()
    assert log_prob == pytest.approx(40 * math.log(1e-20))


def test_score_and_posteriors_add_up_the_joint_probabilities(device):
    model, words = sp.HMM.from_tables(*ENDING).to(device), ["0", "1", "0"]
    paths = list(itertools.product("01", repeat=3))
    joint = model.joint_log_probs([list(zip(words, path, strict=True)) for path in paths]).cpu()
    assert joint[1].exp().item() == pytest.approx(0.6 * 0.9 * 0.5 * 0.1 * 0.3 * 0.25 * 0.5)
    assert model.normalized
    close(model.score([words])[0], joint.logsumexp(0))
    second_state = (
        joint.softmax(0) @ torch.tensor([list(map(int, path)) for path in paths]).double()
    )
    close(model.posteriors(["1", words])[1][:, 1], second_state)


def test_samples_follow_the_joint_distribution():
    model, draws = sp.HMM.from_tables(*ENDING), 20_000
    samples = model.sample(draws, seed=0)
    assert samples == model.sample(draws, seed=0)
    assert model.sample(0) == model.posteriors([]) == model.decode([]).states == []
    sentences, counts = zip(*Counter(map(tuple, samples)).most_common(30), strict=True)
    expected = model.joint_log_probs([list(sentence) for sentence in sentences]).exp()
    assert (torch.tensor(counts) / draws - expected).abs().max() < 0.01


def test_given_tables_save_and_load(tmp_path):
    model = sp.HMM.from_tables(*H0, symbols="ab", state_names=["wet", "dry"])
    model.save(tmp_path / "hmm")
    loaded = sp.load(tmp_path / "hmm")
    assert loaded.decode("a b").states == [["wet", "dry"]]
    assert loaded.score("a b b") == model.score("a b b")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"initial": [0.6, 0.6]}, "initial must sum to 1, not 1.2"),
        ({"initial": [0.6, 0.1]}, "partial=True"),
        ({"initial": [-0.5, -0.9]}, "not logs"),
        ({"initial": [math.nan, 1]}, "from 0 to 1"),
        ({"transitions": [[1.0]]}, r"shape \[2, 2\]"),
        ({"emissions": [[1], [0.5, 0.5]]}, "table of numbers"),
        ({"final": [0.1, 0.1]}, "with its entry in final"),
        ({"symbols": ["a", "a"]}, "2 different strings"),
        ({"symbols": ["a", "</s>"]}, "no <s> or </s>"),
        ({"state_names": ["x"]}, "2 different strings"),
    ],
)
def test_bad_tables_are_refused(change, message):
    arguments = dict(zip(["initial", "transitions", "emissions"], H0, strict=True))
    with pytest.raises(ValueError, match=message):
        sp.HMM.from_tables(**arguments | change)


def test_joint_probabilities_need_known_states():
    model = sp.HMM.from_tables(*H0)
    with pytest.raises(ValueError, match="no state named 'X'"):
        model.joint_log_probs([[("0", "X")]])
    with pytest.raises(ValueError, match=r"\(word, state\)"):
        model.joint_log_probs("0 1")
