import math

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

import seqprob as sp
from seqprob.models.neural.architectures import transformer
from seqprob.training import seeded

NAMES = ["lbl", "feedforward", "rnn", "lstm", "transformer"]


def made(name, layers=1, dropout=0.0, **options):
    with seeded(0, torch.device("cpu")):
        body = sp.Architecture.of(name)(4, layers, dropout, **options).double().eval()
        return body, torch.randn(2, 9, 4).double()


def read(body, inputs):
    return body(inputs, body.start(len(inputs)))[0]


def test_the_log_bilinear_model_adds_up_a_matrix_for_each_position():
    body, inputs = made("lbl", context=2)
    earlier, latest = body.positions.weight.chunk(2, 1)
    expected = inputs @ latest.T + F.pad(inputs[:, :-1], (0, 0, 1, 0)) @ earlier.T
    assert_close(read(body, inputs), expected)


def test_the_feed_forward_model_has_a_tanh_layer_over_the_context():
    body, inputs = made("feedforward", context=3, hidden=5)
    into, bias, out = body.parameters()
    expected = (inputs[:, 4:7].flatten(1) @ into.T + bias).tanh() @ out.T
    assert_close(read(body, inputs)[:, 6], expected)


def test_the_elman_network_follows_its_equation():
    body, inputs = made("rnn")
    from_input, from_hidden, first, second, out = body.parameters()
    hidden = torch.zeros(2, 4).double()
    for step in inputs.unbind(1):
        hidden = (step @ from_input.T + hidden @ from_hidden.T + first + second).tanh()
    assert_close(read(body, inputs)[:, -1], hidden @ out.T)


def test_the_lstm_is_torchs_own_and_a_layer_that_also_sees_the_input():
    body, inputs = made("lstm", direct=True)
    hidden = body.layers[0](inputs.transpose(0, 1))[0].transpose(0, 1)
    from_hidden, from_input = body.direct.weight.chunk(2, 1)
    added = F.gelu(hidden @ from_hidden.T + inputs @ from_input.T + body.direct.bias)
    assert_close(read(body, inputs), hidden + added)
    assert_close(read(made("lstm")[0], inputs), hidden)


@pytest.mark.parametrize("options", [None, {"weight_drop": 0.1}, {"direct": False}])
def test_a_file_holds_the_options_that_were_chosen_for_it(options, tmp_path):
    model = sp.NeuralLM(epochs=1, width=8, options=options).fit(["a b c"] * 9)
    model.save(tmp_path / "lm.safetensors")
    loaded = sp.load(tmp_path / "lm.safetensors")
    assert loaded.details["options"] == {"direct": True} | (options or {})
    assert (loaded.network.body.direct is None) == (options == {"direct": False})


def test_the_transformer_attends_to_its_window_less_with_distance():
    body, inputs = made("transformer", context=3, heads=1)
    block, values = body.blocks[0], inputs[0, -3:] * transformer._INPUT_GAIN
    queries, keys, contents = block.project(values).chunk(3, 1)
    weights = (keys @ queries[-1] / math.sqrt(4) - torch.tensor([2, 1, 0])).softmax(0)
    last = values[-1] + block.merge(weights @ contents)
    assert_close(read(body, inputs)[0, -1], body.output(last + block.feed_forward(last)))


def test_the_transformer_slides_alike_in_any_chunks_with_bounded_memory(monkeypatch):
    body, inputs = made("transformer", layers=2, context=3)
    whole = read(body, inputs)
    monkeypatch.setattr(transformer, "_CHUNK_STEPS", 2)
    first, memory = body(inputs[:, :5], body.start(2))
    rest, memory = body(inputs[:, 5:], memory)
    assert_close(torch.cat([first, rest], 1), whole)
    assert {part.shape[1] for part in memory} == {2}


def test_weight_drop_acts_in_training_on_the_recurrent_weights_alone():
    body, inputs = made("lstm", weight_drop=0.5)
    whole, dropped = read(body, inputs), read(body.train(), inputs)
    assert_close(dropped[:, 0], whole[:, 0])
    dropped.sum().backward()
    assert 0.2 < (body.layers[0].weight_hh_l0.grad == 0).float().mean() < 0.8
    assert body.layers[0].weight_ih_l0.grad.all()


@pytest.mark.parametrize("name", NAMES)
def test_mixed_precision_trains_float32_weights(name):
    settings = {"softmax": "adaptive", "protocol": "stream", "precision": "bf16-mixed"}
    model = sp.NeuralLM(name, 2, 16, learning_rate=0.1, **settings).fit(["a b c d e"] * 60)
    assert {tensor.dtype for tensor in model.parameters()} == {torch.float32}
    assert sp.perplexity(model, ["a b c d e"]).perplexity < 3


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("lbl", {"layers": 2}, "layers must be 1"),
        ("feedforward", {"options": {"context": 0}}, "context"),
        ("lstm", {"options": {"weight_drop": 1}}, "weight_drop"),
        ("lstm", {"options": {"direct": "no"}}, "direct must be true or false"),
        ("transformer", {"options": {"heads": 3}}, "heads must divide"),
        ("rnn", {"options": {"heads": 2}}, "it has hidden, weight_drop"),
    ],
)
def test_bad_options_are_refused(name, settings, cause):
    with pytest.raises(ValueError, match=cause):
        sp.NeuralLM(name, **settings).fit(["a"])
