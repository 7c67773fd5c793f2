import math
from itertools import product

import pytest
import torch
from torch.testing import assert_close

import seqprob as sp
from seqprob.models.taggers import span_constraints
from tests.models.taggers.samples import pairs

BIO = ["O", "B-X", "I-X"]


def random_layer(tags):
    torch.manual_seed(0)
    layer = sp.CRF(tags)
    for parameter in layer.parameters():
        parameter.data.normal_()
    return layer


def test_the_likelihood_and_its_gradient_match_enumeration():
    layer, emissions = random_layer(3), torch.randn(1, 3, 3, requires_grad=True)
    paths = torch.tensor(list(product(range(3), repeat=3)))
    arcs = layer.transitions[paths[:, :-1], paths[:, 1:]].sum(1)
    ends = layer.initial[paths[:, 0]] + layer.final[paths[:, -1]]
    expected = (emissions[0, range(3), paths].sum(1) + arcs + ends).log_softmax(0)
    actual = layer(emissions.expand(27, 3, 3), paths)
    assert_close(actual, expected)
    inputs = [emissions, *layer.parameters()]
    assert_close(torch.autograd.grad(actual[5], inputs), torch.autograd.grad(expected[5], inputs))
    assert layer.decode(emissions)[0].tolist() == paths[expected.argmax()].tolist()


def test_a_mask_with_holes_gives_the_result_for_the_kept_positions(device):
    layer, emissions = random_layer(BIO).to(device), torch.randn(3, 3, 3).to(device)
    tags = torch.tensor([[1, -100, 2], [-100, 0, 1], [-100] * 3], device=device)
    mask = tags >= 0
    kept = emissions[mask].view(2, 2, 3)
    emissions[~mask] = math.nan
    emissions.requires_grad_()
    log_probs = layer(emissions, tags)
    assert_close(log_probs[:2], layer(kept, tags[mask].view(2, 2)))
    assert_close(log_probs, layer(emissions, tags.clamp(min=0), mask.long()))
    assert log_probs[2] == 0
    log_probs.sum().backward()
    assert not emissions.grad[~mask].any()
    assert all(parameter.grad.isfinite().all() for parameter in layer.parameters())
    decoded, marginals = layer.decode(emissions, mask), layer.marginals(emissions, mask)
    assert decoded[mask].tolist() == layer.decode(kept).flatten().tolist()
    assert decoded[~mask].tolist() == [-1] * 5
    assert_close(marginals[mask], layer.marginals(kept).flatten(0, 1))
    assert not marginals[~mask].any()
    assert torch.equal(layer.kbest(emissions, mask, 2)[0][:, 0], decoded)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (["O", "B-X", "I-X", "I-Y"], {"OO", "OB", "BO", "BB", "BI"}),
        (["O", "B-X", "I-X", "E-X", "S-X"], {"OO", "OS", "SO", "SS", "BE"}),
    ],
)
def test_only_well_formed_spans_are_possible(tags, expected):
    paths, log_probs = sp.CRF(tags).kbest(torch.zeros(1, 2, len(tags)), k=25)
    possible = ["".join(tags[t][0] for t in path) for path in paths[log_probs > -math.inf].tolist()]
    assert sorted(possible) == sorted(expected)


def test_mistakes_are_named():
    emissions, tags = torch.zeros(1, 2, 3), torch.tensor([[0, 2]])
    for message, call in {
        "sequence 0 are forbidden": lambda: sp.CRF(BIO)(emissions, tags),
        "are forbidden": lambda: sp.CRF(3, torch.eye(3).bool())(emissions, tags),
        "emissions must": lambda: sp.CRF(4).decode(emissions),
        "mask must": lambda: sp.CRF(3).decode(emissions, torch.ones(2)),
        "tags must": lambda: sp.CRF(3)(emissions, tags[0]),
        "booleans": lambda: sp.CRF(3, torch.eye(3)),
        "expected tags like": lambda: span_constraints(["NOUN"]),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(("opening", "constrained"), [("B-X", True), ("I-X", False)])
def test_the_tagger_forbids_only_what_its_training_text_does(opening, constrained, tmp_path):
    train = pairs(f"a/{opening} b/I-X c/B-X d/O") * 4
    sp.CRFTagger(epochs=1, width=4).fit(train).save(tmp_path / "tagger")
    (ranked,) = sp.load(tmp_path / "tagger").nbest("b", 5)
    assert (["I-X"] not in [scored.tags for scored in ranked]) == constrained


def test_the_tagger_keeps_its_best_epoch_and_repeats_itself():
    train, valid = pairs("a/X b/Y", "b/Y c/Z") * 8, pairs("a/X new/Y c/Q")
    first, second = (sp.CRFTagger(epochs=3, width=8).fit(train, valid) for _ in range(2))
    errors = first.details["held_out_errors"]
    assert len(errors) == 3
    assert sp.accuracy(first, valid).accuracy == pytest.approx(1 - min(errors))
    assert first.confidences(valid) == second.confidences(valid)
