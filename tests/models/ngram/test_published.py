"""KenLM 0.3.0's perplexities, and the published ones for the Penn Treebank."""

import pytest

import seqprob as sp


@pytest.mark.parametrize(("order", "expected"), [(2, 185.70), (3, 148.28), (5, 141.19)])
def test_penn_treebank(order, expected, corpus_file, device):
    lm = sp.NGramLM(order).to(device).fit(corpus_file("ptb", "train"))
    report = sp.perplexity(lm, corpus_file("ptb", "test"))
    assert (round(report.perplexity, 2), report.tokens, report.oov) == (expected, 82_430, 4_794)


@pytest.mark.parametrize(
    ("name", "order", "expected"),
    [
        ("brown", 2, (466.89325, 339.67305, 61_089, 2_344)),
        ("brown", 3, (434.87166, 315.24246, 61_089, 2_344)),
        ("brown", 5, (430.85577, 312.37830, 61_089, 2_344)),
        ("mixed", 5, (75.69698, 62.44422, 960_977, 14_443)),
    ],
)
def test_kenlm(name, order, expected, corpus_file, device):
    lm = sp.NGramLM(order).to(device).fit(corpus_file(name, "train"))
    r = sp.perplexity(lm, corpus_file(name, "test"))
    assert (r.perplexity, r.perplexity_without_oov, r.tokens, r.oov) == pytest.approx(
        expected, 1e-6
    )
