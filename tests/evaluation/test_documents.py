import pytest

import seqprob as sp
from seqprob.evaluation import scoring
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
        assert score == pytest.approx((number, *figures))


def test_scores_that_are_no_probabilities_are_refused_at_once():
    with pytest.raises(ValueError, match="no perplexity"):
        perplexity_by_document(sp.NGramLM(2, "stupid_backoff").fit(["a b"]), ["a"])
