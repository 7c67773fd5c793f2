import math
from dataclasses import replace

import pytest
import torch

import seqprob as sp
from seqprob.evaluation.scoring import event_scores
from seqprob.models.mixture_weights import learn_context_weights, mix
from tests.models.cache.test_model import bursty_sentences
from tests.models.contract import PROBES, TEST, TRAIN, LanguageModelContract, close

pytestmark = pytest.mark.filterwarnings("ignore::seqprob.models.ngram.FallbackWarning")


class TestMixture(LanguageModelContract):
    def make(self, **kwargs):
        return sp.MixtureLM([sp.NGramLM(2), sp.NGramLM(1)], **kwargs)


class TestNestedMixtureByContext(LanguageModelContract):
    def make(self, **kwargs):
        few = {} if kwargs else {"vocabulary": ["sat", "the", "a", "cat", "saw", "unheard"]}
        inner = sp.MixtureLM([sp.CacheLM(20, prior=3), sp.NGramLM(1, **few)], weights=[3, 1])
        return sp.MixtureLM([sp.NGramLM(2), inner], by_context=True, **kwargs)


class Constant(sp.LanguageModel):
    """A model that has no `fit` or `save`, and has a parameter."""

    def __init__(self, vocabulary):
        super().__init__()
        self.vocabulary, self.logits = vocabulary, torch.nn.Parameter(torch.zeros(len(vocabulary)))

    def start(self, batch_size, bos=True):
        return (torch.zeros(batch_size, 0),)

    def step(self, state, ids):
        return state

    def predict(self, state):
        logits = self.logits.index_fill(0, torch.tensor(self.vocabulary.bos_id), -math.inf)
        return logits.log_softmax(0).expand(len(state[0]), -1)


@pytest.fixture(scope="module")
def pair():
    return [sp.NGramLM(3).fit(TRAIN[:15]), sp.NGramLM(1).fit(TRAIN[15:])]


def test_each_model_divides_its_unknown_mass_among_the_words_it_lacks():
    first, second = sp.NGramLM(2).fit(["a b", "b"]), sp.NGramLM(2).fit(["c a d", "a"])
    mixture = sp.MixtureLM([first, second], weights=[1, 3])

    def after(model, before, word):
        return float(model.next_log_probs(before)[0, model.vocabulary[word]].exp())

    for word, parts in {"a": (1, 1), "b": (1, 2), "d": (3, 1), "zzz": (3, 2)}.items():
        ones, others = after(first, "c", word) / parts[0], after(second, "c", word) / parts[1]
        assert after(mixture, "c", word) == pytest.approx(ones / 4 + others * 3 / 4, rel=1e-5)
    state, ids = mixture.state_after(["c", "b"]), torch.arange(len(mixture.vocabulary))
    close(mixture.predict_at(state, ids % 2, ids), mixture.predict(state)[ids % 2, ids])


def test_the_learned_weights_beat_a_grid_and_leave_the_models_alone(pair):
    before = pair[0].score(PROBES)
    mixture = sp.MixtureLM(pair).fit(["x y z"], valid=iter(TEST))
    grid = [sp.MixtureLM(pair, [n, 20 - n]).score(TEST).sum() for n in range(1, 20)]
    assert max(grid) <= mixture.score(TEST).sum() < max(grid) + 0.5
    assert torch.equal(pair[0].score(PROBES), before)


def test_each_protocol_gets_the_weights_that_suit_it():
    train, valid = bursty_sentences(40, seed=0), bursty_sentences(5, seed=1)
    models = [sp.NGramLM(2), sp.CacheLM(half_life=16, boost=1, prior=1)]
    mixture = sp.MixtureLM(models).fit(train, valid)
    assert mixture.stream_weights[1] > mixture.weights[1] + 0.1
    for protocol, weights in (("sentence", mixture.weights), ("stream", mixture.stream_weights)):
        each = torch.stack([event_scores(model, valid, protocol) for model in models])
        close(event_scores(mixture, valid, protocol)[7:], mix(each, weights)[7:])
    sentences = mixture.vocabulary.encode(valid)
    alone = replace(sentences, documents=torch.arange(len(sentences)))
    close(event_scores(mixture, alone, "stream"), event_scores(mixture, valid))


def test_context_weights_follow_their_events_and_rare_contexts_keep_the_usual():
    contexts = torch.arange(2000) % 2
    log_probs = torch.stack([contexts == 0, contexts == 1]).log()
    weights = learn_context_weights(log_probs, contexts, 3, torch.tensor([0.25, 0.75]).double())
    close(weights, torch.tensor([[1004, 12], [4, 1012], [254, 762]]) / 1016)


def test_weights_by_context_are_learned_for_the_word_before():
    first, second = (sp.NGramLM(2).fit([f"a {x}", f"b {x}"] * 9) for x in "xy")
    mixture = sp.MixtureLM([first, second], by_context=True).fit(valid=["a x", "b y"] * 200)
    assert (mixture.score(["a x", "b y"]) > mixture.score(["a y", "b x"]) + 2).all()


def test_without_valid_the_models_end_up_with_all_the_text():
    mixture = sp.MixtureLM([sp.NGramLM(3), sp.NGramLM(1)]).fit(iter(TRAIN))
    close(mixture.models[0].score(PROBES), sp.NGramLM(3).fit(TRAIN).score(PROBES))
    assert mixture.weights[0] > 0.8


def test_one_long_line_teaches_the_weights():
    line = " ".join(bursty_sentences(40, seed=0))
    mixture = sp.MixtureLM([sp.NGramLM(1), sp.CacheLM(prior=8, boost=1, half_life=32)]).fit([line])
    assert mixture.weights[1] > 0.8
    close(mixture.models[0].score(PROBES), sp.NGramLM(1).fit([line]).score(PROBES))


def test_a_tokenizer_reaches_the_models():
    tokenizer, text = sp.Tokenizer(lowercase=True), [["The", "cat"], ["the", "CAT"]]
    for mixture in (
        sp.MixtureLM([sp.NGramLM(2), sp.NGramLM(1)], tokenizer=tokenizer),
        sp.MixtureLM([sp.NGramLM(2), sp.NGramLM(1, tokenizer=tokenizer)]),
    ):
        assert len(mixture.fit(text).vocabulary) == 5


def test_any_model_mixes_with_gradients_but_only_saved_kinds_save(pair, tmp_path):
    other = Constant(sp.Vocabulary(["dog", "yak"]))
    mixture = sp.MixtureLM([pair[0], other]).fit(valid=TEST)
    mixture.predict(mixture.start(1))[0, mixture.vocabulary["yak"]].backward()
    assert other.logits.grad.isfinite().all()
    assert other.logits.grad[1] > 0
    with pytest.raises(ValueError, match="Constant cannot be saved"):
        mixture.save(tmp_path / "lm")


def test_a_model_refitted_behind_the_mixtures_back_is_mapped_again():
    model = sp.NGramLM(2).fit(TRAIN)
    mixture = sp.MixtureLM([model], weights=[1])
    model.fit(["sat the cat"])
    close(mixture.score("the cat sat"), model.score("the cat sat"))
    model.fit(["yak"])
    with pytest.raises(ValueError, match="'yak'"):
        mixture.score("the cat")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda pair: sp.MixtureLM().fit(TRAIN), "at least one"),
        (lambda pair: sp.MixtureLM(pair[0]), "a list"),
        (lambda pair: sp.MixtureLM([*pair, "lm.arpa"]), "not str"),
        (lambda pair: sp.MixtureLM([sp.NGramLM(smoothing="stupid_backoff")]), "sum to 1"),
        (lambda pair: sp.MixtureLM(pair, [1]), "as many weights"),
        (lambda pair: sp.MixtureLM(pair, [1, -1]), "a weight"),
        (lambda pair: sp.MixtureLM(pair, [1, 1], by_context=True), "cannot also be given"),
        (lambda pair: sp.MixtureLM(pair).fit(TRAIN), "give valid"),
        (lambda pair: sp.MixtureLM([*pair, sp.CacheLM()]).fit(TRAIN), "give valid"),
        (lambda pair: sp.MixtureLM([*pair, sp.CacheLM()]).fit(valid=TEST), "CacheLM is not fitted"),
        (lambda pair: sp.MixtureLM(pair).fit(valid=pair[1].vocabulary.encode(TEST)), "not ids"),
        (lambda pair: sp.MixtureLM(pair, vocabulary=["the"]).fit(valid=TEST), "vocabulary lacks"),
    ],
)
def test_mistakes_are_named(pair, mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(pair)


@pytest.mark.parametrize("weights", [[0.5, 0.6], [1.5, -0.5], [math.nan, 1]])
def test_damaged_weights_are_refused(pair, weights):
    state = sp.MixtureLM(pair, [1, 1]).state_dict()
    with pytest.raises(ValueError, match="sum to 1"):
        sp.MixtureLM().load_state_dict(state | {"tables.weights": torch.tensor([weights] * 2)})


def test_a_fit_that_failed_half_way_leaves_no_model_with_the_old_text():
    mixture = sp.MixtureLM([sp.NGramLM(2), sp.ClassLM({"the": "D"}, order=1)])
    with pytest.raises(ValueError, match="no word"):
        mixture.fit(["x y"], ["y x"])
    assert "x" not in mixture.fit(TRAIN, TEST).vocabulary


def test_weights_may_be_a_tensor_and_may_be_zero(tmp_path):
    models = [sp.NGramLM(order, "witten_bell").fit(["a b", "b"]) for order in (1, 2)]
    sp.MixtureLM(models, torch.tensor([0.0, 2.0])).save(tmp_path / "lm.safetensors")
    loaded = sp.load(tmp_path / "lm.safetensors")
    torch.testing.assert_close(loaded.score("b a c"), models[1].score("b a c"))
    with pytest.raises(ValueError, match="above 0"):
        sp.MixtureLM(models, [0, 0])
