import json

import pytest

import seqprob as sp
from seqprob.experiments.python_docs import python_docs
from tests.samples import zipf_sentences

TRAIN, VALID, TEST = (zipf_sentences(count, seed) for seed, count in enumerate((400, 40, 40)))


def test_all_four_families_share_one_vocabulary_and_one_evaluator(tmp_path, device):
    models = {
        "n-gram": sp.NGramLM(),
        "hmm": sp.HMM(states=4, iterations=3),
        "class": sp.ClassLM(classes=8, order=2),
        "neural": sp.NeuralLM(width=8, epochs=1),
    }
    result = sp.compare(TRAIN, VALID, TEST, models, seed=7, output=tmp_path, device=device)
    written = json.loads((tmp_path / "results.json").read_text())["models"]
    files = sorted(tmp_path.glob("*.safetensors"))
    for row, entry, path in zip(result.rows, written, files, strict=True):
        assert row.model.vocabulary == sp.Vocabulary.fit(TRAIN, min_count=2)
        assert entry["perplexity"] == pytest.approx(
            sp.perplexity(sp.load(path), TEST).perplexity, 1e-4
        )
        assert entry["settings"].get("seed", 7) == 7
        assert f"{row.report.perplexity:.2f}" in str(result)
    assert models["hmm"].seed == 0


def test_a_text_with_its_own_unk_keeps_all_its_words():
    result = sp.compare([*TRAIN, "<unk>"], VALID, TEST, [sp.NGramLM()])
    assert result.vocabulary_size == len(sp.Vocabulary.fit(TRAIN))


def test_held_out_text_is_neither_trained_on_nor_in_the_vocabulary():
    text = [f"the u{i} u{i} end" for i in range(400)]
    with pytest.warns(UserWarning, match="unknown"):
        result = sp.compare(text, models=[sp.NGramLM()])
    report = result.rows[0].report
    assert (report.sentences, report.oov) == (20, 40)
    assert result.train_tokens + result.valid_tokens + report.tokens == 400 * 5


def test_a_model_cannot_look_better_by_knowing_fewer_words():
    with pytest.raises(ValueError, match="another vocabulary"):
        sp.compare(TRAIN, VALID, TEST, [sp.NGramLM(), sp.NGramLM(vocabulary=[])])


def test_mistakes_are_found_before_any_fit():
    with pytest.raises(ValueError, match="no perplexity"):
        sp.compare(TRAIN, VALID, TEST, [sp.NGramLM(2, "stupid_backoff")])
    with pytest.raises(ValueError, match="only 2 sentences"):
        sp.compare(TRAIN[:2])


def test_names_stay_text():
    table = str(sp.compare(TRAIN, VALID, TEST, {"[red]:smile:\x1b[2J": sp.NGramLM()}))
    assert "[red]:smile:\\x1b[2J" in table


def test_the_built_in_corpus_repeats_no_sentence():
    corpus = python_docs(sp.Tokenizer("prose"))
    assert len({" ".join(sentence).lower() for sentence in corpus}) == len(corpus) > 1000
