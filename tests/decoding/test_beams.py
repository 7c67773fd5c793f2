from itertools import product

import pytest
import torch

import seqprob as sp
from tests.decoding.models import fitted
from tests.samples import zipf_sentences


@pytest.mark.parametrize("bonus", [0, 1.5, -0.5])
@pytest.mark.parametrize("make", [lambda: sp.NGramLM(3, "witten_bell"), lambda: sp.HMM(3)])
def test_a_wide_beam_equals_exhaustive_search(make, bonus, device):
    model, prompts = make().to(device).fit(zipf_sentences(60, seed=3, words=4)), ["", "w2 w1"]
    endings = [s for n in range(5) for s in product(["w0", "w1", "w2", "w3"], repeat=n)]
    found = sp.beam_search(model, 8, prompts, beam=400, max_length=4, length_bonus=bonus)
    for prompt, best in zip(prompts, found, strict=True):
        texts = [" ".join([*prompt.split(), *words]) for words in endings]
        log_probs = (model.score(texts) - model.score(prompt, eos=False)).cpu()
        order = (log_probs + bonus * torch.tensor(list(map(len, endings)))).topk(8).indices
        assert [one.text for one in best] == [texts[i] for i in order]
        assert [one.log_prob for one in best] == pytest.approx(log_probs[order].tolist(), abs=1e-4)


def test_a_beam_finds_what_greedy_search_misses():
    model = sp.NGramLM(2, "mle").fit(["a x", "a y", "a z", "b w", "b w"])
    assert sp.beam_search(model, beam=1)[0].text.startswith("a")
    assert sp.beam_search(model, beam=2)[0].text == "b w"
    assert len(sp.beam_search(model, 10)) == 4
    assert sp.beam_search(model, max_length=1) == []


def test_any_model_searches_a_batch_as_it_does_one_prompt(any_model):
    prompts = ["the cat sat", "", "a"]
    together = sp.beam_search(any_model, 2, prompts, beam=3, max_length=4)
    for prompt, best in zip(prompts, together, strict=True):
        alone = sp.beam_search(any_model, 2, prompt, beam=3, max_length=4)
        assert [one.log_prob for one in best] == pytest.approx([o.log_prob for o in alone], 1e-4)
        assert len(best) == 2
        assert all(one.text.startswith(prompt) and "<unk>" not in one.text for one in best)


def test_the_best_sentence_is_real_text(good_model):
    assert sp.beam_search(good_model, prompt="please")[0].text == "please fill in the form"


@pytest.mark.parametrize("bad", [{"count": 0}, {"beam": 0}, {"length_bonus": float("inf")}])
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        sp.beam_search(fitted("words"), **bad)
