from collections import Counter

import pytest
import torch

import seqprob as sp
from tests.samples import C0, zipf_sentences

TEXT = zipf_sentences(300, seed=0)


def as_counter(counts):
    return Counter(
        {g: n for o in range(1, counts.order + 1) for g, n in counts.most_common(10**6, o)}
    )


def test_look_up():
    counts = sp.NGramCounts(C0, order=3)
    asked = ["a", "<s> a", ("b", "</s>"), "<s> a c", "b a", "c a b", "zzz"]
    assert [counts[ngram] for ngram in asked] == [2, 2, 2, 1, 0, 0, 0]
    with pytest.raises(ValueError, match="length"):
        counts["a a a a"]


def test_unk_in_the_text_is_counted_like_a_word():
    counts = sp.NGramCounts(["a <unk> b"], order=2)
    assert (counts["a <unk>"], counts["a b"], counts["a zzz"]) == (1, 0, 0)


def test_most_common_and_counts_of_counts():
    counts = sp.NGramCounts(C0, order=2)
    assert counts.most_common(2) == [(("<s>", "a"), 2), (("b", "</s>"), 2)]
    # Five words can come first and five second; six of those bigrams occur.
    assert counts.counts_of_counts().tolist() == [19, 4, 2]
    assert counts.good_turing().tolist() == pytest.approx([4 / 19, 2 * 2 / 4, 2])
    assert counts.counts_of_counts(1).tolist() == [1, 1, 2, 1]


def test_the_sum_of_two_is_the_count_of_both_texts(device):
    total = sp.NGramCounts(TEXT[:100], 3, device=device) + sp.NGramCounts(TEXT[100:], 3)
    assert as_counter(total) == as_counter(sp.NGramCounts(TEXT, 3))
    torch.testing.assert_close(
        sp.NGramLM().fit(total).score(TEXT), sp.NGramLM().fit(TEXT).score(TEXT)
    )


def test_unlike_counts_do_not_add():
    with pytest.raises(ValueError, match="orders 2 and 3"):
        sp.NGramCounts(C0, 2) + sp.NGramCounts(C0, 3)
    with pytest.raises(ValueError, match="cannot combine"):
        sp.NGramCounts(C0, 2) + sp.NGramCounts(C0, 2, tokenizer="characters")


def test_one_count_serves_every_smoother_and_lower_order():
    counts = sp.NGramCounts(TEXT, order=4)
    for order, name in [
        (4, "kneser_ney"),
        (2, "katz"),
        (3, "dirichlet"),
        (1, "add_one"),
        (4, "mle"),
    ]:
        from_counts, from_text = (sp.NGramLM(order, name).fit(source) for source in (counts, TEXT))
        assert torch.equal(from_counts.score(TEXT), from_text.score(TEXT))
    with pytest.raises(ValueError, match="order 4"):
        sp.NGramLM(5).fit(counts)
    with pytest.raises(ValueError, match="another vocabulary"):
        sp.NGramLM(3, vocabulary=["a"]).fit(counts)
