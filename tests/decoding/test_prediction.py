import math

import pytest
import torch

import seqprob as sp
from tests.decoding.models import TEXT, fitted

WORD_KINDS = ["words", "class", "hmm", "neural", "mixture"]


def words(suggestions):
    return [one.word for one in suggestions]


def real_words(model):
    return [word for word in model.vocabulary if not word.startswith("<")]


@pytest.mark.parametrize("prefix", ["", "ca", "cat", "<", "x"])
@pytest.mark.parametrize("kind", WORD_KINDS)
def test_suggestions_are_the_likeliest_words_with_the_prefix(kind, prefix, device):
    model, contexts = fitted(kind, device), ["the", "", "zebra sat on the"]
    ids = [model.vocabulary[word] for word in real_words(model) if word.startswith(prefix)]
    found = sp.predict(model, contexts, 4, prefix=prefix)
    for row, best in zip(model.next_log_probs(contexts), found, strict=True):
        expected = pytest.approx(sorted(row[ids].tolist(), reverse=True)[:4], abs=1e-4)
        assert [one.log_prob for one in best] == expected
        assert [float(row[model.vocabulary[word]]) for word in words(best)] == expected


def test_every_tokenizer_suggests_and_completes_whole_words(good_model):
    assert words(sp.predict(good_model, "have a", 1)) == ["nice"]
    assert words(sp.predict(good_model, "", 1)) == ["the"]
    assert sorted(words(sp.predict(good_model, "the cat sat on the", 2))) == ["hat", "mat"]
    found = sp.predict(good_model, ["the", "the", "", "the"], 2, prefix=["ca", "cata", "pl", "€"])
    assert [words(best)[:1] for best in found] == [["cat"], ["catalog"], ["please"], []]


def test_a_spelled_word_has_the_probability_of_its_letters_and_its_end():
    model = fitted("characters")
    ending = model.next_log_probs("the dog")[0, [model.vocabulary[w] for w in ("<space>", "</s>")]]
    letters = model.score(["the dog", "the"], eos=False)
    expected = letters[0] - letters[1] + ending.logsumexp(0)
    assert dict(sp.predict(model, "the"))["dog"] == pytest.approx(float(expected), abs=1e-4)


def test_a_hugging_face_model_suggests_words():
    model = fitted("hugging face")
    found = sp.predict(model, ["the cat", ""], 3, prefix="c")
    assert all(len(set(words(best))) == 3 for best in found)
    assert all(w.startswith("c") and " " not in w for best in found for w in words(best))
    assert sp.fill_gap(model, "the", "sat", candidates=3)


def test_a_prefix_is_normalised_and_impossible_words_are_left_out():
    model = sp.NGramLM(2, "mle", tokenizer=sp.Tokenizer(lowercase=True)).fit(["Un Été", "un an"])
    assert words(sp.predict(model, "UN", prefix="E\u0301")) == ["été"]
    assert len(sp.predict(model, "un", 1000)) == 2


@pytest.mark.parametrize("eos", [True, False])
@pytest.mark.parametrize("kind", [*WORD_KINDS, "characters", "bytes", "hugging face"])
def test_a_gap_is_filled_by_the_posterior_of_whole_sentences(kind, eos, device):
    model, candidates = fitted(kind, device), real_words(fitted("words"))
    given = None if kind in WORD_KINDS else candidates
    for left, right in (("the", "sat on the mat"), ("", "dog"), ("a nice", "")):
        sentences = [f"{left} {word} {right}".strip() for word in candidates]
        posterior = dict(
            zip(candidates, model.score(sentences, eos=eos).log_softmax(0).tolist(), strict=True)
        )
        found = sp.fill_gap(model, left, right, 1000, candidates=given, eos=eos)
        assert dict(found) == pytest.approx(posterior, abs=2e-3)


def test_the_right_side_of_a_gap_matters(good_model):
    found = sp.fill_gap(good_model, ["the", "the"], ["ran from the cat", "came home"], 1)
    assert list(map(words, found)) == [["dog"], ["cat"]]


def test_top_k_accuracy_by_hand():
    model = sp.NGramLM(2, "mle").fit(["a b", "a b", "a c", "b"])
    report = sp.top_k_accuracy(model, ["a c", "b zzz", "a b"], [1, 2, 50])
    assert (report.accuracy, report.words) == ({1: 3 / 6, 2: 5 / 6, 50: 5 / 6}, 6)


@pytest.mark.parametrize("kind", ["words", "neural", "characters", "wordpiece"])
def test_top_k_accuracy_counts_what_predict_suggests(kind, device):
    model, sentences = fitted(kind, device), [text.split() for text in TEXT[1:4]]
    pairs = [(" ".join(s[:i]), s[i]) for s in sentences for i in range(len(s))]
    hits = torch.tensor([word in words(sp.predict(model, left, 2)) for left, word in pairs])
    report = sp.top_k_accuracy(model, TEXT[1:4], 2)
    assert report.accuracy == {2: pytest.approx(float(hits.double().mean()))}


@pytest.mark.parametrize("kind", ["words", "characters"])
def test_top_k_accuracy_is_the_same_on_a_long_line(kind, device):
    model, line = fitted(kind, device), (" ".join(TEXT).split() * 9)[:150]
    found = sp.predict(model, [" ".join(line[:i]) for i in range(150)], 2)
    hits = sum(word in words(own) for word, own in zip(line, found, strict=True))
    assert sp.top_k_accuracy(model, [" ".join(line)], 2).accuracy == {2: hits / 150}


@pytest.mark.parametrize("kind", ["characters", "wordpiece"])
def test_top_k_accuracy_carries_an_unlimited_context_through_a_line(kind, device, monkeypatch):
    monkeypatch.setattr("seqprob.decoding.prediction._RUN", 3)
    model = sp.CacheLM(prior=1, vocabulary=fitted(kind).vocabulary).to(device).fit(TEXT)
    line = " ".join(TEXT).split()[:40]
    found = sp.predict(model, [" ".join(line[:i]) for i in range(len(line))], 3)
    pairs = list(zip(line, found, strict=True))
    expected = {k: sum(word in words(own[:k]) for word, own in pairs) / len(line) for k in (1, 3)}
    assert sp.top_k_accuracy(model, [" ".join(line)], [1, 3]).accuracy == expected


def test_mistakes_are_named():
    model = fitted("words")
    for call, cause in [
        (lambda: sp.predict(model, "a", 0), "k must"),
        (lambda: sp.predict(model, ["a"], prefix=["b", "c"]), "2 prefixes"),
        (lambda: sp.predict(model, "a", prefix="b c"), "no space"),
        (lambda: sp.predict("lm.arpa", "a"), "language model"),
        (lambda: sp.fill_gap(model, ["a", "b"], "c"), "sides"),
        (lambda: sp.top_k_accuracy(model, TEXT, math.pi), "k must"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
