import json

import pytest

import seqprob as sp
from seqprob.evaluation import documents, scoring
from seqprob.evaluation.documents import perplexity_by_document
from tests.samples import zipf_sentences


@pytest.mark.parametrize("piece_events", [40, 1 << 20])
def test_each_document_gets_the_figures_that_it_has_alone(write, monkeypatch, piece_events):
    monkeypatch.setattr(scoring, "_PIECE_EVENTS", piece_events)
    model = sp.NGramLM().fit(zipf_sentences(300, 0))
    files = [write(f"{size}.txt", "\n".join(zipf_sentences(size, size))) for size in (30, 1, 2, 25)]
    scores = list(perplexity_by_document(model, files))
    for number, (score, file) in enumerate(zip(scores, files, strict=True)):
        alone = sp.perplexity(model, file)
        figures = alone.sentences, alone.tokens, alone.oov, alone.log_prob, alone.perplexity
        assert score == pytest.approx((number, *figures, str(file)))


@pytest.mark.parametrize("block_size", [16, 1 << 20])
def test_scores_align_with_rows_that_have_no_words(write, monkeypatch, block_size):
    monkeypatch.setattr(documents, "BLOCK_SIZE", block_size)
    model = sp.CacheLM().fit(zipf_sentences(300, 0))
    texts = ["", "w1 w2\nw2 w1", None, "<s> </s>", " \n", "w3", ""]
    long = "\n" * 40 + "w1 w2 w3\n" * 9 + "\n" * 40 + "w2 w3"
    rows = write("a.jsonl", "\n".join(json.dumps({"text": text}) for text in texts))
    plain = write("b.txt", long)
    scores = list(perplexity_by_document(model, [rows, plain, rows], protocol="stream"))
    assert [score.document for score in scores] == list(range(15))
    assert [score.file for score in scores] == list(map(str, [*[rows] * 7, plain, *[rows] * 7]))
    for score, text in zip(scores, [*texts, long, *texts], strict=True):
        expected = None
        if "w" in (text or ""):
            expected = sp.perplexity(model, text.split("\n"), protocol="stream").perplexity
        assert score.perplexity == pytest.approx(expected)
    table = [{"text": text} for text in texts]
    assert [s.tokens for s in perplexity_by_document(model, table)] == [0, 6, 0, 0, 0, 2, 0]
    with pytest.raises(ValueError, match="empty"):
        list(perplexity_by_document(model, table[:1]))


def test_scores_that_are_no_probabilities_are_refused_at_once():
    with pytest.raises(ValueError, match="no perplexity"):
        perplexity_by_document(sp.NGramLM(2, "stupid_backoff").fit(["a b"]), ["a"])
