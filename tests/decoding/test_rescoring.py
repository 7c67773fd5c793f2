import math
import random

import jiwer
import pytest

import seqprob as sp
from seqprob.decoding import word_error_rate
from tests.decoding.models import fitted
from tests.samples import zipf_sentences

HEARD = [("heaven ice day", -10.0), ("have a nice day", -11.0), ("", -40.0)]


def test_have_a_nice_day_beats_heaven_ice_day(good_model):
    assert sp.rescore(good_model, HEARD)[0].text == "have a nice day"
    assert sp.rescore(good_model, HEARD, weight=0)[0].text == "heaven ice day"


def test_scores_follow_the_formula(any_model):
    ranked = sp.rescore(any_model, {"u": HEARD, "v": HEARD[:1]}, weight=0.5, bonus=2)
    expected = {t: a + 0.5 * float(any_model.score(t)) + 2 * len(t.split()) for t, a in HEARD}
    assert {one.text: one.score for one in ranked["u"]} == pytest.approx(expected, abs=1e-3)
    assert [one.text for one in ranked["u"]] == sorted(expected, key=expected.get, reverse=True)
    assert len(ranked["v"]) == 1


def test_results_take_the_shape_of_the_lists(write):
    model = fitted("words")
    path = write("nbest", "u -10 heaven ice day\nv\t0\ta\n\nu\t-11\thave a nice day\nu -40\n")
    assert sp.rescore(model, path)["u"] == sp.rescore(model, [HEARD])[0] == sp.rescore(model, HEARD)
    assert sp.rescore(model, []) == []


def test_impossible_sentences_give_no_nan():
    model = sp.NGramLM(2, "mle").fit(["a b"])
    lists = [[("b a", -1), ("b b", 0)], [("b a", 0), ("a b", -5)]]
    assert [one.score for one in sp.rescore(model, lists, 0)[0]] == [0, -1]
    assert sp.rescore(model, lists)[0][0].text == "b b"
    assert sp.tune_rescoring(model, lists, ["b b", "a b"]).wer == 0


def simulated(seed, scale):
    """Lists from a recogniser that is noisy and likes short texts."""
    draw, truths = random.Random(seed), zipf_sentences(150, seed)
    lists = []
    for truth in truths:
        lists.append([])
        for edits in range(draw.randint(1, 6)):
            words = truth.split()
            for _ in range(edits):
                at = draw.randrange(len(words) + 1)
                words[at : at + 1] = [f"w{draw.randrange(300)}"] * draw.randint(0, 1)
            lists[-1].append((" ".join(words), scale * (draw.gauss(-edits, 2) - len(words))))
    return lists, truths


@pytest.mark.parametrize("scale", [1, 1000])
def test_tuning_beats_a_grid_and_carries_over(scale, monkeypatch):
    monkeypatch.setattr("seqprob.decoding.rescoring._HYPOTHESES_AT_ONCE", 300)
    model, (lists, truths) = sp.NGramLM(2).fit(zipf_sentences(2000, 0)), simulated(1, scale)

    def wer(lists, truths, weight, bonus):
        return jiwer.wer(truths, [best[0].text for best in sp.rescore(model, lists, weight, bonus)])

    tuned = sp.tune_rescoring(model, lists, truths)
    assert tuned.wer == pytest.approx(wer(lists, truths, tuned.weight, tuned.bonus))
    assert tuned.acoustic_wer == pytest.approx(wer(lists, truths, 0, 0))
    grid = [wer(lists, truths, w * scale, b * scale) for w in (0.3, 0.6, 1) for b in (2, 4, 6)]
    assert tuned.oracle_wer == 0 < tuned.wer <= min(grid)
    test = simulated(2, scale)
    assert wer(*test, tuned.weight, tuned.bonus) < wer(*test, 0, 0) / 2


def test_word_error_rate_pairs_texts_by_id(write):
    references = write("text", "u a b c\nsilence\nv e\u0301\n")
    assert word_error_rate(references, {"v": "é", "silence": "x", "u": "a\tc"}) == 2 / 4
    for hypotheses, cause in [({"u": "a"}, "no hypotheses"), ({"w": "a"}, "'w' has no reference")]:
        with pytest.raises(ValueError, match=cause):
            word_error_rate(references, hypotheses)


@pytest.mark.parametrize("text", ["u -1 a\nu a b\n", "u -1 a\nu\n", "\nu nan a\n", "\nu -1,5 a\n"])
def test_a_bad_line_is_named(write, text):
    with pytest.raises(ValueError, match="nbest, line 2"):
        sp.rescore(fitted("words"), write("nbest", text))


@pytest.mark.parametrize("bad", [["a b"], [[]], [(-1, "a")], [("a", math.nan)], 3])
def test_malformed_lists_are_refused(bad):
    with pytest.raises(ValueError, match="acoustic score"):
        sp.rescore(fitted("words"), bad)
