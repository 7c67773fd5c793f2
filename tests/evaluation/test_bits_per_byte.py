import math

import pytest
import torch

import seqprob as sp
from seqprob.evaluation import scoring
from seqprob.models.spelling import fit_spelling

TRAIN = ["the cat sat", "the dog sat", "a café opened", "the cat ran"] * 3
TEXT = ["the  café sat ", "a żubr ran"]
BYTES = len("the café sat\na żubr ran\n".encode())


def bits(log_prob):
    return pytest.approx(-float(log_prob) / math.log(2) / BYTES)


def test_an_unknown_word_pays_for_each_byte_and_for_its_end():
    model = sp.NGramLM(2).fit(TRAIN)
    report = sp.perplexity(model, TEXT)
    assert (report.bytes, report.unranked) == (BYTES, None)
    assert report.bits_per_byte == bits(model.score(TEXT).sum() - 6 * math.log(257))


def test_a_fitted_spelling_model_replaces_the_uniform_one():
    model, spelling = sp.NGramLM(2).fit(TRAIN), fit_spelling(TRAIN)
    spelled = spelling.score([list("żubr".encode())])
    report = sp.perplexity(model, TEXT, spelling=spelling)
    assert report.bits_per_byte == bits(model.score(TEXT).sum() + spelled)
    assert spelling.score([list(b"cat")]) > -4 * math.log(257)


def test_a_character_model_is_charged_for_the_same_bytes():
    model = sp.NGramLM(3, tokenizer="characters").fit(TRAIN)
    report = sp.perplexity(model, TEXT)
    spelled = -(3 + 2 + 2) * math.log(257)  # ż has two bytes; u and b are unknown too
    assert (report.bytes, report.oov) == (BYTES, 3)
    assert report.bits_per_byte == bits(model.score(TEXT).sum() + spelled)


def test_knowing_no_words_lowers_perplexity_but_not_bits_per_byte():
    full, empty = (sp.NGramLM(2, vocabulary=words).fit(TRAIN) for words in (None, ["zzz"]))
    known, ignorant = sp.perplexity(full, TEXT), sp.perplexity(empty, TEXT)
    assert ignorant.perplexity < known.perplexity
    assert ignorant.bits_per_byte > known.bits_per_byte


@pytest.mark.parametrize(
    ("settings", "text", "reason"),
    [
        ({"tokenizer": sp.Tokenizer(lowercase=True)}, TEXT, "lower-cases"),
        ({}, ["the <unk> sat"], "holds <unk>"),
        ({"smoothing": "mle"}, TEXT, "lacks <unk>"),
        ({}, [[3, 4]], "ids"),
    ],
)
def test_a_model_that_does_not_give_the_bytes_is_unranked(settings, text, reason):
    report = sp.perplexity(sp.NGramLM(1, **settings).fit(TRAIN), text)
    assert report.bits_per_byte is None
    assert reason in report.unranked


def test_a_tokenizer_that_loses_text_is_unranked(subword_tokenizer):
    model = sp.NGramLM(2, vocabulary=subword_tokenizer).fit(TRAIN)
    assert "loses" in sp.perplexity(model, TEXT).unranked


class Repeater(sp.LanguageModel):
    """Favours the word before, even across the end of a sentence."""

    vocabulary = sp.Vocabulary(["a", "b"])
    carries_state = True

    def start(self, batch_size, bos=True):
        return (torch.full((batch_size,), self.vocabulary.unk_id),)

    def step(self, state, ids):
        return (ids,)

    def next_sentence(self, state):
        return state

    def predict(self, state):
        probs = torch.eye(5)[state[0]] * 4 + torch.tensor([1, 1, 1, 0, 1])
        return (probs / 8).log()


@pytest.mark.parametrize("piece_events", [1, 4, 100])
def test_a_stream_carries_state_through_a_document_and_no_further(write, monkeypatch, piece_events):
    monkeypatch.setattr(scoring, "_PIECE_EVENTS", piece_events)
    files = [write("1.txt", "a\na\nb\n"), write("2.txt", "b\nb\n")]
    for corpus in (files, sp.Corpus.read(files)):
        stream = scoring.event_scores(Repeater(), corpus, "stream")
        assert (stream.exp() * 8).round().tolist() == [1, 1, 5, 1, 1, 1, 1, 1, 5, 1]
        report = sp.perplexity(Repeater(), corpus, protocol="stream")
        assert (report.protocol, report.perplexity) == ("stream", pytest.approx(8 / 25**0.1))
        assert sp.perplexity(Repeater(), corpus).perplexity == pytest.approx(8)


def test_an_unknown_protocol_is_refused():
    with pytest.raises(ValueError, match="sentence or stream"):
        sp.perplexity(Repeater(), ["a"], protocol="document")
