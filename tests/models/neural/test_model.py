import copy
import math
import random
from itertools import pairwise

import pytest
import torch
from lightning.pytorch import LightningModule, Trainer

import seqprob as sp
from seqprob.models.neural import network, word_layers
from seqprob.training.manners import no_chatter
from tests.conftest import DEVICES
from tests.models.contract import PROBES, TEST, TRAIN, close, padded


def small(**kwargs):
    return sp.NeuralLM(**{"width": 16, "epochs": 3, "learning_rate": 0.05, **kwargs})


@pytest.fixture(scope="module", params=DEVICES)
def model(request):
    return small().to(request.param).fit(TRAIN, TEST)


def test_scores_follow_the_equations_of_an_lstm(model):
    weights = [tensor.detach().double().cpu() for tensor in model.parameters()]
    embeddings, bias, from_input, from_hidden, *gate_biases, direct, direct_bias = weights
    ids = [model.vocabulary[word] for word in ("<s>", "the", "zzz", "sat", "</s>")]
    hidden, cell, expected = *torch.zeros(2, 16, dtype=torch.float64), []
    for word, following in pairwise(ids):
        gates = from_input @ embeddings[word] + from_hidden @ hidden + sum(gate_biases)
        enter, keep, new, leave = gates.chunk(4)
        cell = keep.sigmoid() * cell + enter.sigmoid() * new.tanh()
        hidden = leave.sigmoid() * cell.tanh()
        added = direct @ torch.cat([hidden, embeddings[word]]) + direct_bias
        odds = (embeddings @ (hidden + added * torch.special.ndtr(added)) + bias).exp()
        expected.append((odds[following] / (odds.sum() - odds[ids[0]])).log())
    close(model.score_tokens("the zzz sat")[0].log_probs, torch.stack(expected))


def test_it_ends_at_the_best_held_out_perplexity():
    model = small(epochs=8, dropout=0).fit(["a b c"] * 100, valid=["a b c", "c b a"])
    history = model.details["held_out_perplexities"]
    assert min(history) < history[-1]
    assert sp.perplexity(model, ["a b c", "c b a"]).perplexity == pytest.approx(min(history), 1e-4)


def test_text_is_held_out_only_where_there_is_enough():
    assert len(small(epochs=1).fit(TRAIN).details["held_out_perplexities"]) == 1
    assert small(epochs=1).fit(TRAIN[:20]).details["held_out_perplexities"] == []


def test_eval_mode_keeps_gradients_and_both_routes_agree_on_them(model):
    model = copy.deepcopy(model)
    sentences = model.vocabulary.encode(PROBES).to(model.device)
    whole = torch.autograd.grad(model.log_probs(*padded(model, PROBES)).sum(), model.parameters())
    stepwise = sp.LanguageModel.event_log_probs(model, sentences).sum()
    for ours, theirs in zip(whole, torch.autograd.grad(stepwise, model.parameters()), strict=True):
        assert ours.any()
        close(ours, theirs)


@pytest.mark.parametrize("gradients", [False, True])
def test_a_long_line_is_scored_in_parts(model, monkeypatch, gradients):
    ids, _ = padded(model, [" ".join(TRAIN)])
    expected, rows, log_softmax = model.log_probs(ids), [], word_layers._log_softmax

    def counted(features, *layer):
        rows.append(len(features))
        return log_softmax(features, *layer)

    monkeypatch.setattr(network, "_SLICE_EVENTS", 300)
    monkeypatch.setattr(word_layers, "_CPU_LOGITS", 0)
    monkeypatch.setattr(word_layers, "_DEVICE_LOGITS", 0)
    monkeypatch.setattr(word_layers, "_log_softmax", counted)
    with torch.set_grad_enabled(gradients):
        close(model.log_probs(ids), expected)
    assert max(rows) == 64


def test_a_corpus_of_one_line_is_learned_in_windows():
    model = small(window=20, tokenizer="characters").fit(["abcd" * 600])
    assert len(model.details["held_out_perplexities"]) == 3
    assert sp.perplexity(model, ["abcd" * 200]).perplexity < 1.2


def test_a_tiny_probability_survives_half_precision():
    layers = word_layers.WordLayers(3, 4, bos_id=2).half()
    layers.bias.data[1] = -120
    log_probs = layers.distribution(torch.zeros(1, 4).half())
    assert (log_probs.dtype, log_probs.tolist()) == (torch.float32, [[0, -120, -math.inf]])


@pytest.mark.parametrize("literal", [False, True])
def test_unknown_words_are_expected_where_the_rare_ones_stood(literal):
    text = [f"dear {'<unk>' if literal else f'name{n}'} hello there" for n in range(90)]
    model = small(epochs=6).fit(text)
    after_dear, after_hello = model.next_log_probs(["dear", "dear x hello"])[
        :, model.vocabulary["x"]
    ]
    assert after_dear > math.log(0.3)
    assert after_hello < math.log(0.02)


def test_without_bos_it_expects_words_from_inside_a_sentence():
    model = small(epochs=2).fit(["a b c d"] * 1000)
    with_bos, without = (model.next_log_probs("", bos)[0].exp() for bos in (True, False))
    assert with_bos[model.vocabulary["a"]] > 0.95
    assert without[model.vocabulary["a"]] < 0.5


def test_the_defaults_learn_a_small_corpus():
    draw = random.Random(0)
    text = [" ".join([word := draw.choice("abcd"), "x", word.upper()]) for _ in range(90)]
    best = 4 ** (1 / 4)  # one choice among four in four events
    assert sp.perplexity(sp.NeuralLM().fit(text), text).perplexity < 1.1 * best


def test_only_the_seed_decides_the_weights_and_the_callers_generator_is_untouched(tmp_path):
    before = torch.get_rng_state()
    first, other = (small(epochs=1, seed=seed).fit(TRAIN[:60]) for seed in (0, 1))
    first.save(tmp_path / "lm")
    assert torch.equal(sp.load(tmp_path / "lm").score(PROBES), first.score(PROBES))
    assert torch.equal(torch.get_rng_state(), before)
    assert not torch.equal(other.score(PROBES), first.score(PROBES))
    torch.rand(1)
    assert torch.equal(small(epochs=1).fit(TRAIN[:60]).score(PROBES), first.score(PROBES))


def test_divergence_in_the_first_epoch_leaves_no_model():
    model = small(learning_rate=1000)
    with pytest.raises(ValueError, match=r"diverged.*learning_rate"):
        model.fit(TRAIN)
    with pytest.raises(ValueError, match="not fitted"):
        model.score("the")


class FineTuner(LightningModule):
    def __init__(self, lm=None):
        super().__init__()
        self.lm = sp.NeuralLM() if lm is None else lm

    def training_step(self, ids):
        return -self.lm.log_probs(ids).mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.05)


def test_a_users_lightning_checkpoint_loads_into_an_unfitted_model(model, tmp_path):
    tuner = FineTuner(copy.deepcopy(model)).train()
    with no_chatter():
        trainer = Trainer(accelerator="cpu", max_epochs=1, barebones=True)
        trainer.fit(tuner, iter([padded(model, ["sat cat the"])[0]] * 10))
        trainer.save_checkpoint(tmp_path / "user.ckpt")
    loaded = FineTuner.load_from_checkpoint(tmp_path / "user.ckpt", weights_only=True).lm
    assert (loaded.vocabulary, loaded.settings()) == (model.vocabulary, model.settings())
    close(loaded.score(PROBES), tuner.lm.score(PROBES))
    assert loaded.score("sat cat the").item() > model.score("sat cat the").item() + 3


@pytest.mark.parametrize("damage", [lambda bias: bias * math.nan, lambda bias: bias.double()])
def test_damaged_weights_are_refused(model, damage):
    state, name = model.state_dict(), "network.words.bias"
    with pytest.raises(ValueError, match="the weights"):
        sp.NeuralLM().load_state_dict(state | {name: damage(state[name])}, assign=True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("architecture", "gru"), ("epochs", 0), ("width", 0), ("layers", 1.5), ("dropout", 1)],
        *[("learning_rate", 0), ("learning_rate", math.nan), ("weight_decay", -1), ("seed", -1)],
        *[("batch_tokens", 0), ("window", 0), ("candidates", 0), ("activation_penalty", -1)],
        *[("protocol", "lines"), ("softmax", "tree"), ("cutoffs", [5, 5]), ("cutoffs", 5)],
        *[("tied", "no"), ("options", {"heads": 2}), ("options", [1]), ("precision", "half")],
        *[("patience", -1), ("averaging", -1), ("embedding_dropout", 1), ("temporal_penalty", -1)],
        *[("checkpoints", ""), ("log_dir", "s3://x"), ("log_format", "xml"), ("trainer", "fast")],
    ],
)
def test_bad_settings_are_refused(name, value):
    with pytest.raises(ValueError, match=name):
        sp.NeuralLM(**{name: value})
