import pytest
import torch

import seqprob as sp
from tests.samples import zipf_sentences


def other_domain(count, seed):
    return [line.replace("w1", "x1") for line in zipf_sentences(count, seed, words=80)]


GENERAL, DOMAIN = zipf_sentences(400, seed=0, words=100), other_domain(100, seed=1)
VALID = zipf_sentences(30, seed=2, words=100) + other_domain(90, seed=3)


@pytest.fixture
def models(device):
    return [sp.NGramLM(3).to(device).fit(GENERAL), sp.NGramLM(2, "katz").to(device).fit(DOMAIN)]


def mixture(models, weights, union, sentences):
    """Each sentence's per-token probabilities, with `<unk>`'s mass shared among lacking words."""
    total = 0
    for model, weight in zip(models, weights, strict=True):
        scores = model.score_tokens(sentences)
        probs, unknown = (torch.cat([s[column] for s in scores]) for column in (1, 2))
        total += (
            weight * probs.double().exp() / (1 + unknown * (len(union) - len(model.vocabulary)))
        )
    return total


def test_it_is_exact_on_listed_ngrams_and_sums_to_one(models, tmp_path):
    sp.NGramLM.interpolate(models, weights=[3, 1]).save(tmp_path / "lm.arpa")
    merged = sp.load(tmp_path / "lm.arpa")
    assert set(merged.vocabulary) == set(models[0].vocabulary) | set(models[1].vocabulary)
    listed = torch.cat([scores.log_probs for scores in merged.score_tokens(GENERAL)])
    expected = mixture(models, [0.75, 0.25], merged.vocabulary, GENERAL)
    torch.testing.assert_close(listed.double().exp(), expected, rtol=1e-5, atol=0)
    prompts = [line.split()[:n] for line in VALID for n in range(3)]
    assert merged.next_log_probs(prompts).logsumexp(1).abs().max() < 1e-5


def test_the_weights_are_the_best_and_the_gap_is_reported(models):
    merged = sp.NGramLM.interpolate(models, valid=VALID)

    def perplexity(weight):
        probs = mixture(models, [weight, 1 - weight], merged.vocabulary, VALID)
        return float(probs.log().mean().neg().exp())

    weight = merged.details["weights"][0]
    assert perplexity(weight - 0.01) > perplexity(weight) < perplexity(weight + 0.01)
    assert merged.details["mixture_perplexity"] == pytest.approx(perplexity(weight), 1e-5)
    assert merged.details["merged_perplexity"] == pytest.approx(
        sp.perplexity(merged, VALID).perplexity
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give weights"),
        ({"weights": [1]}, "as many weights"),
        ({"weights": [1, -1]}, "above 0"),
    ],
)
def test_bad_arguments(models, arguments, message):
    with pytest.raises(ValueError, match=message):
        sp.NGramLM.interpolate(models, **arguments)
