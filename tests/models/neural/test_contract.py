# ruff: noqa: RUF012
import pytest
from torch import nn

import seqprob as sp
from tests.models.contract import LanguageModelContract


class GRU(sp.Architecture):
    """A user's own."""

    def __init__(self, width, layers, dropout, bias=True):
        super().__init__()
        self.gru = nn.GRU(width, width, bias=bias, batch_first=True)

    def start(self, batch_size):
        return (self.zeros(batch_size, self.gru.hidden_size),)

    def forward(self, inputs, memory):
        features, hidden = self.gru(inputs, memory[0][None].contiguous())
        return features, (hidden[0],)


class Neural(LanguageModelContract):
    settings: dict

    def make(self, **kwargs):
        small = {"width": 16, "epochs": 1, "learning_rate": 0.08, "batch_tokens": 96}
        return sp.NeuralLM(**small | self.settings | kwargs)


class TestLogBilinear(Neural):
    settings = {"architecture": "lbl", "options": {"context": 2}, "tied": False}


class TestFeedForward(Neural):
    settings = {"architecture": "feedforward", "layers": 2, "protocol": "stream"}


class TestElman(Neural):
    settings = {"architecture": "rnn", "cutoffs": [4, 6], "candidates": 4}


class TestLSTM(Neural):
    settings = {"layers": 2, "options": {"hidden": 24}, "protocol": "stream", "epochs": 2}
    settings |= {"softmax": "adaptive", "temporal_penalty": 0.1, "averaging": 0.1}


class TestTransformer(Neural):
    settings = {"architecture": "transformer", "options": {"context": 4}, "protocol": "stream"}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda features, memory: (features[..., 1:], memory), "must return features"),
        (lambda features, memory: (features, (memory[0][None],)), "first dimension"),
        (lambda features, memory: (features.flip(1), memory), "later inputs"),
        (lambda features, memory: (features, (memory[0] * 0,)), "memory"),
    ],
)
def test_a_faulty_architecture_is_refused_before_training(spoil, cause):
    class Faulty(GRU):
        def forward(self, inputs, memory):
            return spoil(*super().forward(inputs, memory))

    with pytest.raises(ValueError, match=cause):
        sp.NeuralLM(Faulty, width=8).fit(["a b"])


def test_a_users_architecture_trains_saves_and_loads(tmp_path, monkeypatch):
    model = sp.NeuralLM(GRU, 3, 16, options={"bias": False}).fit(["a b c"] * 90)
    assert sp.perplexity(model, ["a b c"]).perplexity < 2
    model.save(tmp_path / "lm")
    loaded = sp.load(tmp_path / "lm")
    assert (type(loaded.network.body), loaded.network.body.gru.bias) == (GRU, False)
    assert loaded.score("a b").equal(model.score("a b"))
    monkeypatch.delitem(sp.Architecture._registry, "user:GRU")
    with pytest.raises(ValueError, match=r"lm holds .*'user:GRU'; import the code"):
        sp.load(tmp_path / "lm")
