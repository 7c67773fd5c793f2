import math
import random
from collections import Counter

import numpy as np
import pytest

import seqprob as sp
from seqprob.decoding import typos
from seqprob.decoding.lexicon import Lexicon
from tests.decoding.models import TEXT, fitted


def test_every_tokenizer_corrects_in_context(good_model):
    corrector = sp.Corrector(good_model, TEXT, error_rate=0.2)
    typed = ["teh dog ran form the cat", "please fill in the from", "the cat came home"]
    assert corrector.correct(typed) == [TEXT[2], TEXT[6], TEXT[4]]


def test_any_model_corrects_with_its_own_words(any_model):
    corrected = sp.Corrector(any_model).correct(" thhe cat\n\n1984 ")
    assert corrected.startswith(" ")
    assert corrected.endswith("\n\n1984 ")


@pytest.mark.parametrize("kind", ["words", "characters", "class", "mixture"])
def test_no_word_list_is_needed(kind):
    assert sp.Corrector(fitted(kind)).correct("the cat sat on teh mat") == TEXT[0]


def test_without_context_real_word_errors_stay():
    corrector = sp.Corrector(fitted("words"), error_rate=0.2, context=False)
    assert corrector.correct("teh dog ran form the cat") == "the dog ran form the cat"


def test_case_punctuation_and_spacing_are_kept():
    typed = '\ufeff  Teh cat\tsat on  (TEH) "maat".\r\n\n \nhave a ncie\u00a0day…'
    expected = '\ufeff  The cat\tsat on  (THE) "mat".\r\n\n \nhave a nice\u00a0day…'
    corrector = sp.Corrector(fitted("words"))
    assert corrector.correct(typed) == expected
    assert corrector.correct(["", "\n"]) == ["", "\n"]


def test_what_is_no_plain_word_is_left_alone():
    text = "the cat5 tEh teh@cat.org /teh/cat --teh <unk> </s> e\u0301xtraordinaire 猫 Zbigniew"
    assert sp.Corrector(fitted("words")).correct(text) == text


def test_an_impossible_word_does_not_stop_the_rest():
    corrector = sp.Corrector(sp.NGramLM(2, "mle").fit(TEXT))
    assert corrector.correct("zebra the cat sat on teh mat") == "zebra " + TEXT[0]


def test_the_channel_gives_the_rates_of_the_seeded_typos():
    draw, cases = random.Random(0), ["wrd", "wodr", "wurd", "worxd"]
    seen = Counter(typos.misspell("word", draw) for _ in range(60_000))
    expected = np.exp(typos.log_likelihoods(cases, ["word"] * 4))
    assert [seen[typo] / 60_000 for typo in cases] == pytest.approx(expected, rel=0.35)
    assert set(seen) == set(typos.single_edits("word", "abcdefghijklmnopqrstuvwxyz"))


def test_the_lexicon_finds_neighbours_and_knows_what_looks_like_a_word():
    lexicon = Lexicon(["Form", "from", "for", "forum", "farms", "4orm", "don’t"])
    assert set(lexicon.neighbours(["form"], 1)[1]) == {"from", "for", "forum"}
    assert set(lexicon.neighbours(["form"], 2)[1]) == {"from", "for", "forum", "farms"}
    assert lexicon.neighbours(["dont", "x" * 30], 1) == (["dont"], ["don't"])
    likely, unlikely, foreign = lexicon.log_probs(["forms", "mrsfo", "猫猫猫猫猫"])
    assert likely > max(unlikely, foreign) > -math.inf


def test_measuring_counts_typos_and_spoiled_words():
    model = fitted("words")
    reports = [sp.Corrector(model, context=on).measure(TEXT, 0.2) for on in (True, False)]
    assert reports[0].words == len(" ".join(TEXT).split())
    assert 60 < reports[0].typos == reports[1].typos < 120
    assert reports[0].fixed > max(reports[1].fixed, 0.85)
    assert reports[0].spoiled == 0
    assert sp.Corrector(model).measure(sp.Corpus.from_sentences(TEXT), 0.2) == reports[0]
    wrong = sp.Corrector(model).measure(["the cat sat on teh mat"], 1e-9)
    assert (wrong.typos, wrong.spoiled, wrong.errors_left) == (0, 1 / 6, 1 / 6)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="error_rate"):
        sp.Corrector(fitted("words"), error_rate=1)
    with pytest.raises(ValueError, match="made of letters"):
        sp.Corrector(sp.NGramLM(2, "mle").fit(["1 2"]))
