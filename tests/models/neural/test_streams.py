from dataclasses import replace

import pytest
import torch

import seqprob as sp
from tests.models.contract import close

TEXT = ["a x", "b x", "c x"] * 200  # a sentence's first word follows from the sentence before
PLAIN = {"dropout": 0, "activation_penalty": 0, "weight_decay": 0}


@pytest.fixture(scope="module")
def model():
    return sp.NeuralLM("lstm", 4, 16, protocol="stream", learning_rate=0.05, **PLAIN).fit(TEXT)


def test_a_stream_model_uses_earlier_sentences_and_can_do_without(model):
    assert sp.perplexity(model, TEXT[:60], protocol="stream").perplexity < 1.2
    assert 3 ** (1 / 3) <= sp.perplexity(model, TEXT[:60]).perplexity < 2


def test_a_sentence_model_scores_a_stream_as_sentences():
    model = sp.NeuralLM(epochs=1, width=8).fit(TEXT[:60])
    reports = [sp.perplexity(model, TEXT[:60], protocol=name) for name in ("stream", "sentence")]
    assert reports[0].perplexity == pytest.approx(reports[1].perplexity)


@torch.no_grad()
def test_many_documents_score_as_they_do_word_by_word(model):
    sentences = model.vocabulary.encode(["a x", "b", "", "", "", "c x a", "x", "b x", "c", "a"])
    sentences = replace(sentences, documents=torch.tensor([0, 0, 1, 2, 2, 2, 3, 3, 4, 4]))
    close(
        model.stream_log_probs(sentences)[0], sp.LanguageModel.stream_log_probs(model, sentences)[0]
    )
