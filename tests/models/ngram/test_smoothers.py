import math
import warnings
from dataclasses import dataclass

import pytest
import torch

import seqprob as sp
from seqprob.models.ngram import FallbackWarning
from seqprob.models.ngram.smoothers import BY_NAME, Level, NGrams, Smoother, Tunable, turing_counts
from seqprob.models.ngram.smoothing import smooth
from tests.models.ngram.formulas import Formulas
from tests.samples import C0, zipf_sentences

NORMALISED = [name for name in BY_NAME if name != "stupid_backoff"]
SETTINGS = {
    "add_alpha": {"alpha": 0.03},
    "jelinek_mercer": {"weight": 0.6},
    "dirichlet": {"strength": 4.0},
    "pitman_yor": {"discount": 0.7, "strength": 1.5},
    "katz": {"max_count": 2},
}
TUNED = ["add_alpha", "jelinek_mercer", "dirichlet", "pitman_yor"]
TUNED += [
    {"name": n, "tune": True} for n in ("absolute", "kneser_ney_backoff", "modified_kneser_ney")
]
TRAIN, VALID = zipf_sentences(500, seed=4, words=600), zipf_sentences(150, seed=1, words=600)
PROMPTS = [[], ["w0"], ["w0", "w1"], ["w1", "w0", "w0"], ["zzz"], ["w0", "zzz"], ["zzz", "w8"]]


def probability(lm, word, context):
    return float(lm.next_log_probs(context, bos=False)[0, lm.vocabulary[word]].exp())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("name", BY_NAME)
def test_each_agrees_with_its_formula(name, order, device):
    settings, formulas = SETTINGS.get(name, {}), Formulas(TRAIN, order)
    lm = sp.NGramLM(order, {"name": name, **settings}).to(device).fit(TRAIN)
    words = formulas.words[:4] + formulas.words[4::15]
    for bos in (True, False):
        table = lm.next_log_probs(PROMPTS, bos=bos).double().exp()
        for prompt, row in zip(PROMPTS, table, strict=True):
            history = ["<s>"] * bos + [word.replace("zzz", "<unk>") for word in prompt]
            context = tuple(history[max(len(history) - order + 1, 0) :])
            expected = [getattr(formulas, name)(w, context, *settings.values()) for w in words]
            assert row[[lm.vocabulary[w] for w in words]].tolist() == pytest.approx(expected, 1e-5)
            scored = lm.score_tokens([[*prompt, w] for w in words[1:]], bos=bos, eos=False)
            assert [math.exp(s.log_probs[-1]) for s in scored] == pytest.approx(expected[1:], 1e-5)


@pytest.mark.parametrize(
    ("corpus", "options"),
    [
        (TRAIN, {}),
        (TRAIN, {"cutoffs": [1, 2]}),
        (TRAIN[:60] * 20, {}),
        (TRAIN, {"tokenizer": "characters"}),
        (TRAIN, {"vocabulary": ["w0", "w1", "w2"]}),
        (["p q r s"], {}),
        (["a b", "a b"], {}),
        (["a"], {}),
    ],
    ids=["zipf", "cutoffs", "repeated", "characters", "capped", "singletons", "twice", "one"],
)
@pytest.mark.parametrize("name", NORMALISED)
def test_each_is_a_distribution_on_awkward_corpora(name, corpus, options):
    lm = sp.NGramLM(4, name, **options).fit(corpus)
    prompts = [*corpus[:20], *VALID[:20], *(line[:2] for line in corpus[:20]), "", "zzz"]
    for bos in (True, False):
        table = lm.next_log_probs(prompts, bos=bos).double()
        assert (table.logsumexp(1).abs() < 1e-5).all()
        assert (table[:, lm.vocabulary.bos_id] == -math.inf).all()
        assert name == "mle" or (table.isfinite().sum(1) == len(lm.vocabulary) - 1).all()


@pytest.mark.parametrize("smoothing", TUNED, ids=str)
def test_tuning_finds_the_best_held_out_likelihood(smoothing, device):
    lm = sp.NGramLM(3, smoothing).to(device).fit(TRAIN, valid=VALID)
    best, found = sp.perplexity(lm, VALID).perplexity, lm.details["parameters"]

    def perplexity_with(order, name, scale):
        class Fixed(type(lm.smoothing)):
            def parameters(self, level):
                values = dict(found[level.order - 1])
                if level.order == order:
                    ceiling = super().parameters(level)[name].high
                    scaled = torch.tensor(values[name], dtype=torch.float64) * scale
                    values[name] = scaled.minimum(torch.tensor(ceiling))
                return values

        return sp.perplexity(
            sp.NGramLM(3, Fixed(**vars(lm.smoothing))).fit(TRAIN), VALID
        ).perplexity

    nearby = [
        perplexity_with(n, name, s) for n in (1, 2, 3) for name in found[0] for s in (0.9, 1.1)
    ]
    assert min(nearby) > best * (1 - 2e-5)
    assert max(nearby) > best * 1.0002


def test_without_valid_a_part_of_the_training_text_is_held_out_and_then_used():
    # With sentences of one length, the stretches are the last tenth of each half.
    words = " ".join(TRAIN).split()
    lines = [words[start : start + 4] for start in range(0, 1600, 4)]
    lm = sp.NGramLM(3, "jelinek_mercer").fit(lines)
    rest, held = lines[:180] + lines[200:380], lines[180:200] + lines[380:]
    by_hand = sp.NGramLM(3, "jelinek_mercer", vocabulary=lm.vocabulary).fit(rest, valid=held)
    weights = [[level["weight"] for level in m.details["parameters"]] for m in (lm, by_hand)]
    assert weights[0] == pytest.approx(weights[1], 1e-6)
    assert lm.ngram_counts == sp.NGramLM(3).fit(lines).ngram_counts


@pytest.mark.parametrize("smoothing", ["add_alpha", "jelinek_mercer", "pitman_yor"])
def test_one_huge_line_is_tuned_about_as_well_as_with_valid(smoothing):
    train, valid = ([" ".join(zipf_sentences(4000, seed, words=600))] for seed in (0, 1))
    alone, helped = (sp.NGramLM(3, smoothing).fit(train, text) for text in (None, valid))
    best = sp.perplexity(helped, valid).perplexity
    assert best <= sp.perplexity(alone, valid).perplexity < best * 1.01


def test_tuning_works_where_gradients_are_off():
    expected = sp.NGramLM(2, "dirichlet").fit(TRAIN, VALID).details
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert sp.NGramLM(2, "dirichlet").fit(TRAIN, VALID).details == expected


def test_a_users_smoother_is_tuned_and_its_model_loads_without_it(tmp_path):
    @dataclass
    class Mine(Smoother):
        continuation = True

        def parameters(self, level):
            return {"strength": Tunable(10, low=1e-3)}

        def split(self, ngrams, strength):
            return ngrams.counts, strength

    sp.NGramLM(3, Mine()).fit(TRAIN, VALID).save(tmp_path / "lm")
    loaded = sp.load(tmp_path / "lm")
    assert torch.equal(
        loaded.score(VALID), sp.NGramLM(3, "dirichlet").fit(TRAIN, VALID).score(VALID)
    )
    with pytest.raises(ValueError, match="came from the smoother Mine"):
        loaded.fit(TRAIN)


def test_a_smoother_that_gives_negative_counts_is_refused():
    class Broken(Smoother):
        def split(self, ngrams):
            return ngrams.counts - 2, 2 * ngrams.types

    with pytest.raises(ValueError, match="0 or more"):
        sp.NGramLM(2, Broken()).fit(TRAIN)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"smoothing": "kneser"}, "choose from mle"),
        ({"smoothing": {"name": "add_alpha", "alfa": 1}}, "its settings are alpha"),
        ({"smoothing": {"name": "add_alpha", "alpha": 0}}, "alpha must"),
        ({"smoothing": {"name": "modified_kneser_ney", "discounts": [1.5, 1, 1]}}, "below 1"),
        ({"order": 0}, "order must"),
        ({"order": 2.5}, "order must"),
        ({"cutoffs": [2, 1]}, "never falling"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        sp.NGramLM(**settings)


class TestKnownAnswers:
    GREETINGS = (
        "good morning",
        "good afternoon",
        "good afternoon",
        "it is very good",
        "it is good",
    )

    def test_bigram_mle(self):
        lm = sp.NGramLM(2, "mle").fit(self.GREETINGS)
        assert float(lm.score("good", eos=False).exp()) == pytest.approx(0.6)
        after_good = [probability(lm, word, "good") for word in ("morning", "afternoon", "</s>")]
        assert after_good == pytest.approx([0.2, 0.4, 0.4])
        assert lm.score(["it is good afternoon", "very good"]).exp().tolist() == pytest.approx(
            [0.08, 0]
        )

    @pytest.mark.parametrize("name", [name for name in BY_NAME if name != "mle"])
    def test_unseen_events_and_unk_have_mass(self, name):
        assert sp.NGramLM(2, name).fit(self.GREETINGS).score("very good").isfinite()
        assert probability(sp.NGramLM(2, name).fit(C0), "zzz", "a") > 0

    def test_good_turing_on_europarl_bigrams(self):
        n = [7_514_941_065, 1_132_844, 263_611, 123_615, 73_788, 49_254, 35_869]
        expected = [0.00015, 0.4654, 1.4068, 2.3877, 3.3375, 4.3695]
        assert turing_counts(n).tolist() == pytest.approx(expected, abs=5e-5)

    def test_kneser_ney_knows_that_york_follows_only_new(self):
        text = [f"{kind} foods" for kind in "abcdefgh"] + ["New York"] * 8 + ["fresh"]
        lm = sp.NGramLM(2, "kneser_ney").fit(text)
        assert probability(lm, "York", "fresh") < probability(lm, "foods", "fresh") / 4

    @pytest.mark.parametrize("name", ["jelinek_mercer", "katz", "kneser_ney", "add_alpha"])
    def test_scottish_beer_drinkers(self, name):
        lm = sp.NGramLM(3, name).fit(["beer drinkers", "meat eaters", "Scottish beer flows"])
        drinkers, eaters = (probability(lm, w, "Scottish beer") for w in ("drinkers", "eaters"))
        assert drinkers == eaters if name == "add_alpha" else drinkers > eaters

    def test_discounts_fall_back_and_say_so(self):
        with pytest.warns(FallbackWarning, match="order 1, 2 .* 0.5, 1 and 1.5"):
            lm = sp.NGramLM(2).fit(["a b", "a b"])
        assert lm.details["parameters"] == [{"discounts": [0.5, 1, 1.5]}] * 2
        level = Level(2, torch.tensor([1, 2] + [3] * 10))
        assert sp.smoothers.ModifiedKneserNey().parameters(level) == {"discounts": [0.5, 1, 1.5]}

    def test_back_off_mass_includes_large_counts(self):
        ngrams = NGrams(torch.tensor([5.0, 1.0]).double(), torch.zeros(2).long(), 1, 10)
        discounts = {"discounts": torch.tensor([0.5, 1, 1.5]).double()}
        _, weight = smooth(sp.smoothers.ModifiedKneserNey(), ngrams, discounts, torch.zeros(2))
        assert float(weight) == pytest.approx(2 / 6)

    def test_katz_weight_is_per_context(self):
        ngrams = NGrams(torch.ones(2).double(), torch.zeros(2).long(), 1, 10)
        adjusted = {"adjusted_counts": torch.tensor([0.65]).double()}
        _, weight = smooth(sp.smoothers.Katz(), ngrams, adjusted, torch.tensor([0.1, 0.2]))
        assert float(weight) == pytest.approx(0.5)

    def test_bos_takes_no_share_in_add_one(self):
        assert probability(sp.NGramLM(2, "add_one").fit(C0), "b", "a") == pytest.approx(2 / 7)

    def test_continuation_counts(self):
        lm = sp.NGramLM(2, sp.smoothers.KneserNey(discount=1e-9)).fit(C0)
        unigrams = [probability(lm, word, "") for word in ("a", "b", "c", "</s>")]
        assert unigrams == pytest.approx([1 / 6, 2 / 6, 1 / 6, 2 / 6])

    def test_witten_bell_weight(self):
        lm = sp.NGramLM(2, "witten_bell").fit(C0)
        assert probability(lm, "a", "a") / probability(lm, "a", "") == pytest.approx(0.5)

    def test_an_unseen_context_is_shortened(self):
        lm = sp.NGramLM(3, "kneser_ney").fit(C0)
        assert probability(lm, "b", "c a") == probability(lm, "b", "a")

    def test_no_warning_on_ordinary_text(self):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            sp.NGramLM(3).fit(TRAIN)
        assert not caught
