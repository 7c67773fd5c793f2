"""Training by DDP takes the steps of one process."""

import pytest
import torch
from torch.testing import assert_close

import seqprob as sp
from seqprob import training

# With no dropout, no sampling and no word seen once, a step draws nothing.
EXACT = {"width": 8, "epochs": 2, "dropout": 0, "candidates": 99, "batch_tokens": 24, "window": 6}
TRAIN = ["a b c", "b c", "d a b c e", "c", "e e d"] * 4 + ["a b c d e a b c"]
VALID = ["a b", "c d e", "b", "a", "e d c b a"]
CASES = {
    "sentences": ({}, TRAIN, VALID),
    "adaptive streams": ({"protocol": "stream", "cutoffs": [3, 5]}, TRAIN, VALID),
    "ranks with no data": ({"architecture": "lbl"}, ["a b a b"], ["b a"]),
}


def language_models():
    with sp.distributed():
        models = [sp.NeuralLM(**EXACT | given).fit(*texts) for given, *texts in CASES.values()]
    return [m.details["held_out_perplexities"] + m.score(VALID).tolist() for m in models]


def test_ranks_train_the_language_model_of_one_process(group):
    first, *others = group.run(language_models)
    assert all(other == first for other in others)
    for name, ours, alone in zip(CASES, first, language_models(), strict=True):
        assert ours == pytest.approx(alone, 1e-3), name


def line(sizes):
    batches, module = torch.linspace(-1, 2, 12).split(sizes), torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(module.weight)
    with sp.distributed():
        losses = training.fit(
            module,
            lambda x: (module.weight[0] * x - x.sin()) ** 2,
            batches,
            batches,
            training.Recipe(3, 0.5, max_gradient_norm=100),
        )
    return [*losses, module.weight.item()]


def test_whole_batches_are_dealt_out_and_pooled(two):
    assert_close(two.run(line, [1, 5, 2, 1, 3]), [line([6, 3, 3])] * 2, rtol=1e-5, atol=0)


def tagger():
    text = [[("they", "N"), ("fish", "V")], [("fish", "N"), ("can", "A"), ("fish", "V")]]
    with sp.distributed():
        model = sp.CRFTagger(epochs=4, width=8, learning_rate=0.1).fit(text * 20, text[:1])
    return model.tag(["fish can fish"]), [float(p.detach().sum()) for p in model.parameters()]


def test_ranks_train_one_tagger(two):
    first, second = two.run(tagger)
    assert first == second
    assert first[0] == [["N", "A", "V"]]
