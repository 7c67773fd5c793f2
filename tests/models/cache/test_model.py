import math
import random

import pytest
import torch

import seqprob as sp
from seqprob.evaluation.scoring import event_scores
from tests.models.contract import TEST, TRAIN, LanguageModelContract, close

pytestmark = pytest.mark.filterwarnings("ignore::seqprob.models.ngram.FallbackWarning")


class TestCacheLM(LanguageModelContract):
    def make(self, **kwargs):
        return sp.CacheLM(**kwargs)


def bursty_sentences(topics, seed):
    """Each run of 20 sentences draws on 8 of the 200 words."""
    draw = random.Random(seed)
    runs = [[f"w{n}" for n in draw.sample(range(200), 8)] for _ in range(topics)]
    return [" ".join(draw.choices(words, k=6)) for words in runs for _ in range(20)]


def test_a_score_is_its_arithmetic():
    model = sp.CacheLM(size=3, order=2, half_life=1, boost=10, prior=2).fit(TRAIN)
    text = "the cat the dog the cat"
    usual = model.background.score_tokens(text)[0].log_probs.exp()
    far = 1 / (1 + 2 * (math.sqrt(2) - 1)) ** 2
    expected = {
        0: usual[0],
        3: 2 * usual[3] / (1 + 0.5 * 10 + far + 2),  # the voters: the, cat after the, the
        4: (0.5 + 2 * usual[4]) / (1 + 0.5 + far + 2),
        5: 2 * usual[5] / (1 + 0.5 * 10 + far + 2),  # the first cat has left the window
    }
    scores = model.score_tokens(text)[0].log_probs.exp()
    close(scores[list(expected)], torch.stack(list(expected.values())))


def test_a_small_window_streams_in_pieces_as_it_steps():
    model = sp.CacheLM(size=9, order=4, boost=3, prior=1).fit(TRAIN)
    sentences, carried, scores = model.vocabulary.encode(TEST), None, []
    for piece in sentences.pieces(7):
        values, carried = model.stream_log_probs(piece, carried)
        scores.append(values)
    close(torch.cat(scores), sp.LanguageModel.stream_log_probs(model, sentences)[0])


def test_a_stray_start_marker_gets_no_votes():
    model = sp.CacheLM(prior=1).fit(TRAIN)
    bos = model.vocabulary.bos_id
    after = model.predict(model.advance(model.start(1), torch.tensor([bos])))[0]
    assert after[bos] == -math.inf
    close(model.log_probs(torch.tensor([[bos, bos]]))[0, 1], after[bos])
    close(model.log_probs(torch.tensor([[bos]]))[0, 1], after[model.vocabulary.eos_id])


@pytest.mark.parametrize("valid", [None, bursty_sentences(10, seed=1)])
def test_tuning_beats_the_defaults_and_keeps_what_is_given(valid):
    train, test = bursty_sentences(80, seed=0), bursty_sentences(10, seed=2)
    tuned = sp.CacheLM(half_life=16).fit(train, valid)
    untuned = sp.CacheLM(half_life=16, boost=16, prior=1024).fit(train, valid)
    assert tuned.voting.half_life == 16
    assert tuned.voting.boost <= 2  # the order of these words is random
    assert (
        event_scores(tuned, test, "stream").mean()
        > event_scores(untuned, test, "stream").mean() + 0.5
    )
    close(tuned.background.score(test), untuned.background.score(test))


def test_one_long_line_is_tuned_on():
    train, test = ([" ".join(bursty_sentences(100, seed))] for seed in (0, 2))
    tuned, untuned = sp.CacheLM().fit(train), sp.CacheLM(half_life=64, boost=16, prior=1024)
    assert event_scores(tuned, test).mean() > event_scores(untuned.fit(train), test).mean() + 0.5


@pytest.mark.parametrize(
    "bad",
    [
        {"size": 0},
        {"order": 11},
        {"half_life": 0},
        {"boost": 0.5},
        {"prior": math.nan},
        {"prior": 1e-300},
        {"half_life": 10**30},
    ],
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        sp.CacheLM(**bad)
