from itertools import product

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from seqprob.models.neural.sampled_softmax import inclusion_chances, sampled_losses
from seqprob.models.neural.word_layers import WordLayers
from seqprob.training import seeded


def layers_and_features(rows, device="cpu"):
    """Five words, and `<s>` last."""
    with seeded(0, torch.device("cpu")):
        words = WordLayers(6, 3, bos_id=5).double()
        words.weight.data.mul_(5), words.bias.data.normal_(std=0.5)
        return words.to(device), torch.randn(rows, 3).double().to(device).requires_grad_()


def test_with_every_word_a_candidate_it_is_the_cross_entropy(device):
    words, features = layers_and_features(7, device)
    targets = torch.tensor([0, 4, 4, 1, 2, 3, 0], device=device)
    chances = (torch.arange(6, device=device) < 5).double()
    logits = F.linear(features, words.weight, words.bias)[:, :5]
    expected = F.cross_entropy(logits, targets, reduction="none")
    losses = sampled_losses(features, words.weight, words.bias, targets, chances)
    assert_close(losses, expected)
    inputs, scales = [features, *words.parameters()], targets + 1.0
    assert_close(*(torch.autograd.grad(x, inputs, scales) for x in (losses, expected)))


def test_the_true_distribution_is_the_optimum_of_the_expected_loss(monkeypatch):
    """Over every draw of candidates, with targets that follow the model, the gradient is 0."""
    words, features = layers_and_features(1)
    chances = torch.tensor([1, 0.8, 0.5, 0.3, 0.1, 0]).double()
    truth, expected_loss = words.distribution(features)[0, :5].detach().exp(), 0
    for draw in product([True, False], repeat=4):
        drawn = torch.tensor([True, *draw, False])
        monkeypatch.setattr(torch, "rand_like", lambda _, drawn=drawn: 1 - drawn.double())
        losses = sampled_losses(
            features.expand(5, -1), words.weight, words.bias, torch.arange(5), chances
        )
        expected_loss += chances.where(drawn, 1 - chances).prod() * (truth @ losses)
    assert expected_loss > 0.1
    for gradient in torch.autograd.grad(expected_loss, [features, *words.parameters()]):
        assert gradient.abs().max() < 1e-12


@pytest.mark.parametrize("candidates", [20, 300, 999, 1000, 5000])
def test_chances_fill_the_places_and_leave_out_only_impossible_words(candidates, device):
    counts = F.pad(1e5 / torch.arange(1, 1001, device=device), (0, 1))
    chances = inclusion_chances(counts, candidates)
    assert chances.sum().item() == pytest.approx(min(candidates, 1000), rel=1e-4)
    assert (chances.diff() <= 0).all()
    assert (chances[0], chances[-1]) == (1, 0)
    assert chances[-2] > 0


def test_the_exact_loss_in_blocks_is_the_cross_entropy(device):
    with seeded(0, torch.device("cpu")):
        words = WordLayers(2049, 3, bos_id=2048).double().to(device)  # a block of <s> alone
        features = (torch.randn(600, 3) * 300).double().to(device).requires_grad_()
        targets = torch.randint(2048, (600,)).to(device)
    losses = words.prepare(torch.ones(2049, device=device), 2049)(features, targets)
    logits = F.linear(features, words.weight, words.bias)[:, :-1]
    expected = F.cross_entropy(logits, targets, reduction="none")
    assert_close(losses, expected)
    inputs, scales = [features, *words.parameters()], targets.double().cos()
    assert_close(*(torch.autograd.grad(x, inputs, scales) for x in (losses, expected)))


@pytest.mark.parametrize("gradients", [False, True])
def test_scores_in_chunks_are_the_cross_entropy(gradients, device):
    with seeded(0, torch.device("cpu")):
        words = WordLayers(9001, 16, bos_id=9000).to(device)
        features, targets = (
            torch.randn(600, 16).to(device) * 9,
            torch.randint(9000, (600,)).to(device),
        )
    logits = F.linear(features.double(), words.weight.double(), words.bias.double())[:, :-1]
    with torch.set_grad_enabled(gradients):
        scores = words.log_probs(features, targets)
    assert_close(scores, -F.cross_entropy(logits, targets, reduction="none").float())
    assert scores.requires_grad == gradients
