import math
from collections import Counter
from itertools import product

import pytest
import torch

import seqprob as sp
from seqprob.data import Packed
from seqprob.decoding.tokens import token_text
from tests.chi_square import chi_square_p
from tests.decoding.models import TEXT, fitted
from tests.samples import A0, C0, zipf_sentences

ZIPF = zipf_sentences(1500, seed=0)  # enough words for a draw to go by blocks


def first_words_p(model, expected, **settings):
    """How well the first words of 6,000 sentences fit `expected[V]`."""
    words = sp.generate(model, 6000, max_length=1, seed=0, **settings)
    ids = torch.tensor([model.vocabulary[word or "</s>"] for word in words])
    return chi_square_p(ids.bincount(minlength=len(expected)), expected / expected.sum())


def test_whole_sentences_follow_the_model(device):
    model = sp.NGramLM(3, "witten_bell").to(device).fit(C0)
    words = ["a", "b", "c", "<unk>"]
    short = [" ".join(s) for n in range(4) for s in product(words, repeat=n)]
    probs, seen = model.score(short).exp().tolist(), Counter(sp.generate(model, 40_000, seed=1))
    counts = [seen[sentence] for sentence in short]
    assert chi_square_p([*counts, 40_000 - sum(counts)], [*probs, 1 - sum(probs)]) > 1e-3
    assert chi_square_p(counts, torch.tensor(probs) ** 1.1 / sum(p**1.1 for p in probs)) < 1e-6


@pytest.mark.parametrize(
    "form", ["mle", "katz", "good_turing", "stupid_backoff", "pruned", "quantised", "arpa"]
)
def test_every_kind_of_table_is_sampled_and_ranked_exactly(form, device, tmp_path):
    derived = form in ("pruned", "quantised", "arpa")
    model = sp.NGramLM(3, "kneser_ney" if derived else form).fit(ZIPF)
    if form == "arpa":
        model.save(tmp_path / "lm.arpa")
        model = sp.load(tmp_path / "lm.arpa")
    elif derived:
        model = model.prune(1e-4) if form == "pruned" else model.quantize()
    model, generator = model.to(device), torch.Generator(device).manual_seed(0)
    state = model.state_after(["", "w0", "w0 w1", "w1 w8", "w9 w250"])
    table = model.predict(state)
    assert torch.equal(model.top_k(state, 40)[0], table.topk(40).values)
    for row, scores in enumerate(table):
        ids = model.sample_next(model.reorder(state, [row] * 20_000), generator)
        probs = scores.softmax(0).nan_to_num(0)
        probs[model.vocabulary.eos_id] += probs.sum() == 0
        assert chi_square_p(ids.bincount(minlength=len(probs)), probs) > 1e-4


def test_a_huge_back_off_weight_does_not_bias_the_draws(write):
    arpa = A0.replace("-1\t<unk>", "-4\t<unk>").replace("-0.69897\t</s>", "-4\t</s>")
    arpa = arpa.replace("-0.39794\ta", "0\ta").replace("-0.522879\tb", "-4\tb")
    model = sp.load(write("lm.arpa", arpa.replace("<s>\t-0.30103", "<s>\t3")))
    assert first_words_p(model, model.next_log_probs("")[0].exp()) > 1e-3


def test_a_refit_is_sampled_from_its_own_tables():
    model = sp.NGramLM(2, "mle")
    assert sp.generate(model.fit(["a b"])) == ["a b"]
    model.load_state_dict(sp.NGramLM(2, "mle").fit(["c d e"]).state_dict())
    assert sp.generate(model) == ["c d e"]


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0.6},
        {"temperature": 2, "unknown": False},
        {"top_k": 5},
        {"top_k": 10**6},
        {"top_p": 0.7},
        {"top_p": 1e-9},
        {"top_k": 30, "top_p": 0.9, "temperature": 1.5},
    ],
    ids=str,
)
def test_temperature_top_k_and_top_p(settings, device):
    model = sp.NGramLM(2).to(device).fit(ZIPF)
    scores = model.next_log_probs("")[0].cpu() / settings.get("temperature", 1)
    if "unknown" in settings:
        scores[model.vocabulary.unk_id] = -math.inf
    scores, order = scores.sort(descending=True, stable=True)
    probs = scores[: settings.get("top_k")].softmax(0)
    probs = probs * (probs.cumsum(0) - probs < settings.get("top_p", 2))
    expected = torch.zeros(len(order)).index_copy(0, order[: len(probs)], probs)
    assert first_words_p(model, expected, **settings) > 1e-3


def test_unknown_words_can_be_ruled_out(write):
    model = sp.load(write("a0.arpa", A0))
    expected = model.next_log_probs("")[0].exp()
    expected[model.vocabulary.unk_id] = 0
    assert first_words_p(model, expected, unknown=False) > 1e-3


def test_any_model_continues_prompts_reproducibly(any_model):
    def draw(seed):
        return sp.generate(any_model, 4, ["the  cat", "", "Zebra"], seed=seed, max_length=6)

    first = draw(0)
    assert first == draw(0) != draw(1)
    assert all(text.startswith("the  cat") for text in first[:4])
    assert all(text.startswith("Zebra") for text in first[8:])
    assert sp.generate(any_model, 2, "the", max_length=0) == ["the", "the"]


def test_tokens_are_joined_into_real_text(good_model):
    assert sp.generate(good_model, 1, "have a", temperature=0) == ["have a nice day"]
    assert sp.generate(good_model, 1, "have a ", top_k=1) == ["have a nice day"]
    assert set(sp.generate(good_model, 20, seed=0, temperature=0.1)) <= set(TEXT)


def test_a_character_prompt_may_end_inside_a_word_or_after_it():
    model = fitted("characters")
    assert sp.generate(model, 1, "have a ni", temperature=0) == ["have a nice day"]
    assert sp.generate(model, 1, "have a ni ", temperature=0)[0].startswith("have a ni ")


@pytest.mark.parametrize("text", ["Well, he left (at last).", "猫が好きです。"])
def test_prose_gets_its_punctuation_back(text):
    vocabulary = sp.Vocabulary.fit([text], "prose")
    assert token_text(vocabulary).join("", vocabulary.encode(text)) == [text]
    empty = Packed(torch.zeros(0).int(), torch.zeros(2).long())
    assert token_text(vocabulary).join("Well ,", empty) == ["Well ,"]


def test_batches_keep_each_sentence_with_its_prompt(monkeypatch):
    monkeypatch.setattr("seqprob.decoding.stepping._SPARSE_ROWS", 4)
    model = sp.NGramLM(2, "mle").fit(["a b c", "d e"])
    assert sp.generate(model, 3, ["a", "d", "b"]) == ["a b c"] * 3 + ["d e"] * 3 + ["b c"] * 3
    assert sp.generate(model, 0) == sp.generate(model, 2, []) == []


@pytest.mark.parametrize(
    "bad",
    [
        {"count": -1},
        {"temperature": -1},
        {"temperature": math.nan},
        {"top_k": 0},
        {"top_p": 0},
        {"top_p": 1.5},
        {"seed": -1},
        {"max_length": 1.5},
        {"prompt": 3},
    ],
    ids=str,
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        sp.generate(fitted("words"), **bad)


def test_an_unfitted_model_says_so():
    with pytest.raises(ValueError, match="fit"):
        sp.generate(sp.NGramLM())
