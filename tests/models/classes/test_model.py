import math
import warnings
from collections import Counter
from itertools import pairwise

import pytest
import torch

import seqprob as sp
from seqprob.models.classes.membership import member_log_probs
from tests.models.contract import PROBES, TEST, TRAIN, LanguageModelContract, close
from tests.samples import zipf_sentences


class TestClassLM(LanguageModelContract):
    def make(self, **kwargs):
        return sp.ClassLM(classes=5, order=3, **kwargs)


class TestMoreClassesThanWords(LanguageModelContract):
    def make(self, **kwargs):
        return sp.ClassLM(**kwargs)


def test_a_class_is_shared_by_the_counts_of_its_words():
    shares = member_log_probs(torch.tensor([1, 0, 1, 2]), torch.tensor([3, 7, 1, 0])).exp()
    close(0.4 * shares, torch.tensor([0.3, 0.4, 0.1, 0]))


def test_scores_are_the_product_of_relative_frequencies():
    text = [line for line in TRAIN if "rare" not in line]
    model = sp.ClassLM(classes=4, order=2, smoothing="mle").fit(text)
    label = dict(zip(model.vocabulary, model.word_classes.tolist(), strict=True))
    tokens = " ".join(f"<s> {line} </s>" for line in text).split()
    labels = [label[token] for token in tokens]
    words, classes, pairs = Counter(tokens), Counter(labels), Counter(pairwise(labels))
    expected = [
        pairs[label[u], label[w]] / classes[label[u]] * words[w] / classes[label[w]]
        for u, w in pairwise(["<s>", "a", "old", "fish", "saw", "the", "cat", "</s>"])
    ]
    scores = model.score_tokens("a old fish saw the cat")[0]
    assert scores.log_probs.exp().tolist() == pytest.approx(expected, rel=1e-5)
    assert scores.orders.tolist() == [2] * 7


def test_with_a_class_for_each_word_it_is_the_ngram_model():
    vocabulary = sp.Vocabulary.fit(TRAIN, min_count=2)
    settings = {"order": 3, "smoothing": "witten_bell", "vocabulary": vocabulary}
    model, peer = sp.ClassLM(classes=99, **settings).fit(TRAIN), sp.NGramLM(**settings).fit(TRAIN)
    close(model.next_log_probs(PROBES), peer.next_log_probs(PROBES))


def test_the_classes_are_the_grammars_and_the_markers_stand_alone():
    model = sp.ClassLM(classes=5).fit(TRAIN)
    groups = {}
    for word, label in zip(model.vocabulary, model.word_classes.tolist(), strict=True):
        groups.setdefault(label, []).append("rare" if word.startswith("rare") else word)
    expected = ["<s>", "</s>", "<unk> rare", "a the", "old", "bird cat dog fish", "ran sat", "saw"]
    assert sorted(" ".join(sorted(set(words))) for words in groups.values()) == sorted(expected)


@pytest.mark.parametrize("literal", [False, True])
def test_unknown_words_are_expected_where_the_rare_ones_stood(literal):
    text = [f"dear {'<unk>' if literal else f'name{n}'} hello there" for n in range(50)]
    model = sp.ClassLM(classes=3, order=2).fit(text)
    after_dear, after_hello = model.next_log_probs(["dear", "hello"])[:, model.vocabulary.unk_id]
    assert after_dear > math.log(0.4)
    assert after_hello < math.log(0.02)


def test_fitting_gives_no_warning_about_discounts():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = sp.ClassLM().fit(TRAIN, valid=TEST)
    with pytest.warns(sp.models.ngram.FallbackWarning):
        sp.NGramLM(order=model.order).fit(TRAIN)


def test_stupid_backoff_has_no_perplexity():
    with pytest.raises(ValueError, match="do not sum to 1"):
        sp.perplexity(sp.ClassLM(smoothing="stupid_backoff").fit(TRAIN), TEST)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("members.classes", lambda classes: classes.index_fill(0, torch.tensor(5), 99)),
        ("members.classes", lambda classes: classes.index_fill(0, torch.tensor(5), -1)),
        ("members.classes", lambda classes: classes.roll(1)),
        ("members.classes", lambda classes: classes.float()),
        ("members.log_probs", lambda log_probs: log_probs + 1),
        ("members.log_probs", lambda log_probs: log_probs * math.nan),
    ],
)
def test_damaged_tables_are_refused(name, damage):
    state = sp.ClassLM(classes=5).fit(TRAIN).state_dict()
    with pytest.raises(ValueError, match=r"class|an id"):
        sp.ClassLM().load_state_dict(state | {name: damage(state[name])})


@pytest.mark.parametrize(
    "bad",
    [
        {"classes": 0},
        {"classes": 2.5},
        {"classes": {"a": ["b"]}},
        {"order": 0},
        {"sweeps": -1},
        {"smoothing": "x"},
    ],
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))[:6]):
        sp.ClassLM(**bad)


def test_the_bigram_of_256_classes_on_ptb(corpus_file):
    model = sp.ClassLM(order=2).fit(corpus_file("ptb", "train"))
    assert sp.perplexity(model, corpus_file("ptb", "test")).perplexity < 235


def test_held_out_text_can_flatten_the_shares_of_a_class():
    train, even = ["a"] * 8 + ["b"] * 2, ["a", "b"]
    for valid, share in ((None, 0.8), (train, 0.8), (even, 16 / 26)):
        model = sp.ClassLM(classes=1).fit(train, valid)
        assert model.members.log_probs[model.vocabulary["a"]].exp() == pytest.approx(share)


@pytest.mark.parametrize(("classes", "smoothing"), [(2, "witten_bell"), (30, "mle")])
def test_sparse_calls_agree_with_the_whole_distribution(classes, smoothing):
    model = sp.ClassLM(classes, order=3, smoothing=smoothing).fit(TRAIN + zipf_sentences(200, 0))
    state = model.state_after(PROBES)
    table = model.predict(state)
    for k in (1, 6, len(model.vocabulary)):
        log_probs, ids = model.top_k(state, k)
        close(log_probs, table.topk(k).values)
        close(log_probs, table.gather(1, ids))
        assert all(len(set(row)) == k for row in ids.tolist())
    ids = torch.arange(len(model.vocabulary))
    close(model.predict_at(state, ids % 5, ids), table[ids % 5, ids])
