import json
import math
import random
from dataclasses import dataclass

import pytest

import seqprob as sp
from seqprob.evaluation.documents import perplexity_by_document
from seqprob.experiments.python_docs import python_docs
from seqprob.models.spelling import fit_spelling
from tests.experiments.texts import TEST, TRAIN, VALID, ngram, tagged
from tests.samples import A0

SHARED = sp.Vocabulary.fit(TRAIN, min_count=2)
SMALL_HMM = {"class_path": "HMM", "init_args": {"states": 3, "iterations": 3}}

pytestmark = pytest.mark.usefixtures("no_figures")


def compare(models, **options):
    return sp.compare(TRAIN, VALID, TEST, models, **{"samples": 0} | options)


def alone(model, protocol="sentence"):
    model = model.fix_vocabulary(SHARED).fit(TRAIN, VALID)
    return sp.perplexity(model, TEST, protocol=protocol).perplexity


@pytest.fixture
def fitted(monkeypatch):
    """The order of each n-gram model that gets fitted, from here on."""
    orders, fit = [], sp.NGramLM.fit

    def spy(self, *args, **kwargs):
        if self._fixed is None or "w0" in self._fixed:  # not the model of spelling
            orders.append(self.order)
        return fit(self, *args, **kwargs)

    monkeypatch.setattr(sp.NGramLM, "fit", spy)
    return orders


def test_all_four_families_share_one_vocabulary_and_one_evaluator(tmp_path, device):
    models = {
        "n-gram": sp.NGramLM(),
        "hmm": sp.HMM(states=4, iterations=3),
        "class": sp.ClassLM(classes=8, order=2),
        "neural": sp.NeuralLM(width=8, epochs=1),
    }
    result = compare(models, seed=7, output=tmp_path, device=device, samples=2)
    written = json.loads((tmp_path / "results.json").read_text())["models"]
    for row, entry in zip(result.rows, written, strict=True):
        assert row.model.vocabulary == SHARED
        saved = sp.load(tmp_path / entry["file"])
        assert entry["perplexity"] == pytest.approx(sp.perplexity(saved, TEST).perplexity, 1e-4)
        assert entry["settings"].get("seed", 7) == 7
        assert f"{row.report.perplexity:.2f}" in str(result)
        assert row.interval[0] < row.value < row.interval[1]
        assert (row.p_value is None) == (row is result.best)
        assert len(row.samples) == 2
    assert [row.value for row in result.ranked] == sorted(row.value for row in result.rows)
    assert models["hmm"].seed == 0


def test_a_text_with_its_own_unk_keeps_all_its_words():
    result = sp.compare([*TRAIN, "<unk>"], VALID, TEST, [sp.NGramLM()])
    assert result.vocabulary_size == len(sp.Vocabulary.fit(TRAIN))


def test_held_out_text_is_neither_trained_on_nor_in_the_vocabulary():
    text = [f"the u{i} u{i} end" for i in range(400)]
    with pytest.warns(UserWarning, match="unknown") as caught:
        result = sp.compare(text, models=[sp.NGramLM(), sp.NGramLM(2)])
    assert sum("unknown" in str(warning.message) for warning in caught) == 1
    report = result.rows[0].report
    assert (report.sentences, report.oov) == (20, 40)
    assert result.train_tokens + result.valid_tokens + report.tokens == 400 * 5


def test_a_sweep_counts_once_and_equals_separate_fits(monkeypatch):
    counted, count = [], sp.NGramCounts.__init__

    def spy(self, corpus, order, vocabulary, *args, **kwargs):
        counted.extend([order] * (vocabulary == SHARED))
        count(self, corpus, order, vocabulary, *args, **kwargs)

    monkeypatch.setattr(sp.NGramCounts, "__init__", spy)
    sweep = {"smoothing": ["katz", "witten_bell", "jelinek_mercer"], "order": [1, 3]}
    result = compare({"{smoothing}": ngram(sweep=sweep)})
    assert counted == [3]
    grid = result.tables[1]
    assert grid.headings == ["smoothing", "order 1", "order 3"]
    for smoothing, *cells in grid.lines:
        for order, cell in zip(sweep["order"], cells, strict=True):
            expected = alone(sp.NGramLM(order, smoothing))
            assert result[f"{smoothing} (order={order})"].value == pytest.approx(expected)
            assert cell == f"{expected:.2f}"


def test_an_interrupted_run_repeats_no_finished_fit(tmp_path, fitted, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    models = {"two": ngram(2), "hmm": SMALL_HMM, "three": ngram(3)}
    with monkeypatch.context() as patch:
        patch.setattr(sp.HMM, "fit", interrupt)
        with pytest.raises(KeyboardInterrupt):
            compare(models, output=tmp_path)
    result = compare(models, output=tmp_path)
    assert fitted == [2, 3]
    assert [row.reused for row in result.rows] == [True, False, False]
    assert result["two"].value == pytest.approx(alone(sp.NGramLM(2)))

    result["three"].path.write_bytes(b"damaged")
    again = compare({"renamed": ngram(2), "three": ngram(3)}, output=tmp_path)
    assert [row.reused for row in again.rows] == [True, False]


@dataclass(frozen=True)
class Mine(sp.smoothers.Absolute):
    note: int = 0


def test_any_change_of_data_or_settings_is_fitted_afresh(tmp_path, write):
    def reused(model, train=TRAIN, valid=VALID, test=TEST, **options):
        result = sp.compare(train, valid, test, [model], output=tmp_path, samples=0, **options)
        return result.rows[0].reused

    changes = [
        {},
        {"train": TRAIN[:-1]},
        {"valid": VALID[1:]},
        {"max_size": 90},
        {"lowercase": True},
    ]
    assert not any(reused(sp.NGramLM(2), **change) for change in changes)
    assert reused(sp.NGramLM(2), test=VALID)
    assert [reused(sp.NGramLM(2, Mine(note=note))) for note in (0, 1, 0)] == [False, False, True]
    for number, expected in ((1, False), (1, True), (2, False)):
        path = write("classes.tsv", f"w0\t1\nw1\t{number}\nw2\t3\n")
        assert reused(sp.ClassLM(str(path), order=2)) == expected


class Broken(sp.NGramLM):
    def fit(self, train, valid=None):
        raise RuntimeError("no memory")


def test_a_failed_model_keeps_the_other_rows():
    models = {
        "broken": Broken(),
        "refused": ngram(0),
        "absent": "absent.arpa",
        "mixed": {"mix": ["broken", "fine"]},
        "stupid": sp.NGramLM(2, "stupid_backoff"),
        "mle": sp.NGramLM(3, "mle"),
        "fine": ngram(),
    }
    with pytest.warns(UserWarning, match="failed"):
        result = compare(models)
    assert [row.name for row in result.ranked] == ["fine", "mle"]
    assert (result["mle"].value, result["mle"].interval) == (math.inf, None)
    for text in ("no memory", "order must", "No such file", "component broken", "no perplexity"):
        assert text in str(result)
    with pytest.raises(ValueError, match="no memory"):
        compare([Broken()])


def test_mixtures_use_other_rows_fitted_once_under_each_rows_protocol(fitted):
    models = {
        "both": {"mix": ["n", "cache"]},
        "apart": {"mix": ["n (order=2)", "cache"], "protocol": "sentence"},
        "n": ngram(sweep={"order": [1, 2]}),
        "cache": {"class_path": "seqprob.CacheLM", "listed": False},
    }
    result = compare(models, protocol="stream")
    assert (fitted.count(1), fitted.count(2), len(result.rows)) == (1, 1, 4)
    parts = [sp.NGramLM(1), sp.NGramLM(2), sp.CacheLM()]
    parts = [part.fix_vocabulary(SHARED).fit(TRAIN, VALID) for part in parts]
    for name, own, protocol in (("both", parts, "stream"), ("apart", parts[1:], "sentence")):
        expected = sp.perplexity(sp.MixtureLM(own).fit(valid=VALID), TEST, protocol=protocol)
        assert result[name].value == pytest.approx(expected.perplexity)
        assert result[name].report.protocol == protocol


class Forgetful(sp.NGramLM):
    """It learns from a random half of the sentences."""

    def __init__(self, seed=0):
        super().__init__(2)
        self.seed = seed

    def fit(self, train, valid=None):
        return super().fit(random.Random(self.seed).sample(TRAIN, 200))

    def settings(self):
        return {"seed": self.seed}


def test_a_mixture_may_hold_fitted_models_or_cut_text_its_own_way(tmp_path):
    def letters():
        return sp.MixtureLM([sp.NGramLM(order, tokenizer="characters") for order in (1, 3)])

    parts = [sp.NGramLM(order).fit(TRAIN) for order in (1, 2)]
    nested = sp.MixtureLM([parts[0], sp.MixtureLM(parts)])
    result = compare({"fitted": sp.MixtureLM(parts), "letters": letters(), "nested": nested})
    expected = [sp.MixtureLM(parts).fit(valid=VALID), letters().fit(TRAIN, VALID)]
    expected.append(nested.fit(valid=VALID))
    assert [row.report.perplexity for row in result.rows] == pytest.approx(
        [sp.perplexity(model, TEST).perplexity for model in expected]
    )
    assert sp.compare(None, VALID, TEST, [sp.MixtureLM(parts)]).train_tokens is None


@pytest.mark.parametrize("own_words", [False, True])
def test_a_mixtures_fitted_models_are_never_measured_on_their_training_text(own_words):
    part = sp.NGramLM().fit(TRAIN)
    mixture = sp.MixtureLM([part, part], vocabulary=part.vocabulary if own_words else None)
    with pytest.raises(ValueError, match="give the test text"):
        sp.compare(TRAIN, models=[mixture])
    with pytest.raises(ValueError, match="give the validation text"):
        sp.compare(TRAIN, test=TEST, models=[mixture])


def test_a_mixtures_fit_is_reused_only_with_the_same_weights(tmp_path):
    def reused(weights):
        mixture = sp.MixtureLM([sp.NGramLM(1), sp.NGramLM(2)], weights)
        return compare([mixture], output=tmp_path).best.reused

    assert list(map(reused, ([1, 2], [1, 2], [2, 1], None))) == [False, True, False, False]


def test_the_notes_say_what_makes_a_table_unfair(write, tmp_path):
    write("a.txt", "\n".join(TRAIN))
    test = write("b.txt", "\n".join(TEST))
    assert "b.txt is both test and" in str(sp.compare(tmp_path, VALID, test, [sp.NGramLM]))
    models = [sp.NGramLM, sp.NGramLM(tokenizer="characters").fit(TRAIN)]
    assert "spaced out" in str(compare(models, tokenizer="prose"))
    assert not any(note in str(compare(models)) for note in ("spaced out", "both test"))


def test_seeds_are_averaged():
    result = compare({"random": Forgetful(), "n": ngram()}, seed=4, seeds=3)
    each = [alone(Forgetful(seed)) for seed in (4, 5, 6)]
    assert len(set(each)) == 3
    assert result["random"].seed_values == pytest.approx(each)
    assert result["random"].value == pytest.approx(math.prod(each) ** (1 / 3))
    assert result["n"].seed_values == []


def test_saved_models_with_the_same_words_rank_by_perplexity(tmp_path):
    model = sp.NGramLM(3, vocabulary=SHARED).fit(TRAIN)
    model.save(tmp_path / "lm.arpa")
    result = compare({"arpa": tmp_path / "lm.arpa", "given": model, "new": ngram(3)})
    assert result.metric.key == "perplexity"
    expected = sp.perplexity(model, TEST).perplexity
    assert [row.value for row in result.rows] == pytest.approx([expected] * 3, 1e-5)
    with pytest.raises(ValueError, match="give the test text"):
        sp.compare(TRAIN, models=[model])


def test_other_vocabularies_rank_by_bits_per_byte():
    models = {
        "few": sp.NGramLM(vocabulary=[]),
        "words": sp.NGramLM(),
        "letters": sp.NGramLM(5, tokenizer="characters"),
        "lower": sp.NGramLM(tokenizer=sp.Tokenizer(lowercase=True)),
    }
    with pytest.warns(UserWarning, match="unknown"):
        result = compare(models)
    assert result["few"].report.perplexity < result["words"].report.perplexity
    assert (result.metric.key, result["few"].rank) == ("bits_per_byte", 3)
    size = len("\n".join(TEST)) + 1
    letters = -float(result["letters"].model.score(TEST).sum()) / math.log(2) / size
    assert result["letters"].value == pytest.approx(letters)
    words = sp.perplexity(result["words"].model, TEST, spelling=fit_spelling(TRAIN))
    assert result["words"].value == pytest.approx(words.bits_per_byte)
    assert result["words"].interval[0] < words.bits_per_byte < result["words"].interval[1]
    assert (result["lower"].rank, result["lower"].unranked) == (
        None,
        "the model lower-cases the text",
    )


@pytest.mark.filterwarnings("ignore:.*unknown")
def test_what_has_no_bits_per_byte_is_unranked(write):
    a0, few = write("a0.arpa", A0), sp.NGramLM(1, vocabulary=[]).fit(["a b"])
    result = sp.compare(test=["a <unk> b"], models={"a0": a0, "few": few})
    assert (result.ranked, result.to_dict()["best"]) == ([], None)
    assert "holds <unk>" in result["few"].unranked
    assert "No model could be ranked" in result.to_html()

    result = sp.compare(TRAIN, VALID, [*TEST, "<unk>"], {"few": few, "n": ngram()})
    assert (result.metric.key, result.ranked) == ("perplexity", [result["n"]])

    prose = sp.NGramLM(tokenizer="prose").fit(["a, b."])
    result = sp.compare(test=["a, b."], models={"a0": a0, "prose": prose})
    assert "adds spaces" in result["prose"].unranked
    assert sp.compare(test=["a, b. A b."], models=[prose]).best.report.sentences == 2


def test_documents_are_scored_and_resampled(write):
    files = [write(f"{i}.txt", "\n".join(TEST[i::10])) for i in range(10)]
    result = sp.compare(TRAIN, VALID, files, [sp.NGramLM()])
    assert result.to_dict()["resampled"] == {"documents": 10}
    assert result.best.documents == list(perplexity_by_document(result.best.model, files))


def test_documents_keep_the_numbers_of_their_rows():
    result = sp.compare(TRAIN, VALID, [{"text": t} for t in ("", "w1", None, "w2 w1")], [ngram()])
    assert [score.tokens for score in result.best.documents] == [0, 2, 0, 3]


def test_learning_curves_keep_the_vocabulary():
    row = compare([sp.NGramLM(2)], learning_curve=[0.25]).best
    part = sp.Corpus.from_sentences(TRAIN).split(0.25)[1]
    expected = sp.perplexity(sp.NGramLM(2, vocabulary=SHARED).fit(part), TEST).perplexity
    sizes, reports = zip(*row.curve, strict=True)
    assert sizes == (part.token_count + 100, len(" ".join(TRAIN).split()) + 400)
    assert [report.perplexity for report in reports] == pytest.approx([expected, row.value])


def test_taggers_are_compared_the_same_way(tmp_path):
    texts = [tagged(text) for text in (TRAIN, VALID, TEST)]
    models = {"unigram": sp.UnigramTagger(), "hmm": sp.HMMTagger(2)}
    result = sp.compare(*texts, models, output=tmp_path, learning_curve=[0.5])
    for name, model in models.items():
        row, expected = result[name], sp.accuracy(model.fit(*texts[:2]), texts[2]).accuracy
        assert row.interval[0] < row.value == expected <= row.interval[1]
    assert (result.best.name, result.metric.key) == ("hmm", "accuracy")
    assert result["unigram"].p_value < 0.01
    assert sp.compare(test=texts[2], models=[result.best.path]).best.value == result.best.value
    assert "right tags" in result.to_html()
    with pytest.raises(ValueError, match="compare them apart"):
        sp.compare(*texts, [sp.UnigramTagger(), sp.NGramLM()])


def test_too_little_text():
    with pytest.raises(ValueError, match="only 2 sentences"):
        sp.compare(TRAIN[:2])
    assert "too short for intervals" in str(sp.compare(TRAIN, VALID, TEST[:3], [sp.NGramLM()]))


def test_the_built_in_corpus_repeats_no_sentence():
    corpus = python_docs(sp.Tokenizer("prose"))
    assert len({" ".join(sentence).lower() for sentence in corpus}) == len(corpus) > 1000


def test_a_neural_fit_that_was_cut_short_resumes(tmp_path, monkeypatch):
    from seqprob.experiments.store import Store

    def interrupt(*args):
        raise KeyboardInterrupt

    model = sp.NeuralLM(width=8, epochs=1, batch_tokens=512, log_dir=tmp_path / "logs")
    with monkeypatch.context() as patch:
        patch.setattr(Store, "add", interrupt)
        with pytest.raises(KeyboardInterrupt):
            compare([model], output=tmp_path, seeds=2)
    assert len(list(tmp_path.glob("models/*.unfinished/last.ckpt"))) == 1
    row = compare([model], output=tmp_path, seeds=2).best
    assert (row.fit_seconds, row.model.checkpoints, len(row.seed_values)) == (None, None, 2)
    assert not list(tmp_path.glob("models/*.unfinished"))
    assert len(list(tmp_path.glob("logs/*seed*"))) == 2
