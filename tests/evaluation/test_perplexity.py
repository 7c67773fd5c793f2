import math

import pytest

import seqprob as sp
from tests.samples import A0, C0, zipf_sentences


@pytest.fixture
def a0(write):
    return sp.load(write("a0.arpa", A0))


def test_the_end_of_the_sentence_is_an_event(a0):
    report = sp.perplexity(a0, ["a b"])
    assert (report.tokens, report.oov, report.sentences) == (3, 0, 1)
    assert report.perplexity == pytest.approx(1.54151, 1e-5)


@pytest.mark.parametrize("sentence", ["a zzz", "a <unk>"])
def test_unknown_words_leave_both_the_sum_and_the_count(a0, sentence):
    report = sp.perplexity(a0, [sentence])
    assert (report.oov, report.oov_rate) == (1, 1 / 3)
    assert (report.perplexity, report.perplexity_without_oov) == pytest.approx(
        (5.22758, 2.67261), 1e-5
    )


def test_events_are_pooled(a0, write):
    assert sp.perplexity(a0, write("t.txt", "a b\n\nb a")).perplexity == pytest.approx(
        3.26928, 1e-5
    )


def test_an_impossible_event_gives_infinity():
    assert sp.perplexity(sp.NGramLM(2, "mle").fit(C0), ["b a"]).perplexity == math.inf


def test_scores_that_are_no_distribution_are_refused():
    with pytest.raises(ValueError, match="no perplexity"):
        sp.perplexity(sp.NGramLM(2, "stupid_backoff").fit(C0), C0)


def test_an_empty_corpus_is_refused(a0):
    with pytest.raises(ValueError, match="empty"):
        sp.perplexity(a0, ["", " "])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (str.upper, "capitals"),
        (lambda line: line.replace(" ", ", "), "not tokenised"),
        (lambda line: line.replace(" ", "/NN "), "tags"),
        (lambda line: line.replace("w", "x"), "another language"),
    ],
)
def test_a_high_oov_rate_is_explained(spoil, cause):
    text = zipf_sentences(50, seed=0)
    with pytest.warns(UserWarning, match=cause):
        sp.perplexity(sp.NGramLM().fit(text), map(spoil, text))
