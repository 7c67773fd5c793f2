import math
import os
import re
from itertools import chain, product
from pathlib import Path

import pytest
import torch

import seqprob as sp
from seqprob.models.taggers import transitions
from tests.models.contract import LanguageModelContract
from tests.models.taggers.samples import TEST, TRAIN, pairs


class TaggedByPosition(sp.HMMTagger):
    """It makes up tags for the plain text of the contract, so that most words have two."""

    def fit(self, train, valid=None):
        def tagged(words):
            return [(word, f"{word[0] < 'm'}{at % 2}") for at, word in enumerate(words.split())]

        return super().fit(list(map(tagged, train)))


class TestTrigram(LanguageModelContract):
    def make(self, **kwargs):
        return TaggedByPosition(lexicalized=3, **kwargs)


class TestBigram(LanguageModelContract):
    def make(self, **kwargs):
        return TaggedByPosition(order=2, smoothing="witten_bell", **kwargs)


def test_tag_bigrams_of_the_textbook(write):
    path = write(
        "bnc.txt",
        "They_PNP used_VVD to_TO0 can_VVI fish_NN2 in_PRP those_DT0 towns_NN2 ._PUN\n"
        "But_CJC now_AV0 few_DT0 people_NN2 fish_VVB in_PRP these_DT0 areas_NN2 ._PUN\n",
    )
    tagger = sp.HMMTagger(order=2, smoothing="mle").fit(path)
    after = {tag: p for tag, p in tagger.next_tags("NN2").items() if p}
    assert after == pytest.approx({"PRP": 0.25, "PUN": 0.5, "VVB": 0.25})
    assert tagger.next_tags("<s>")["PNP"] == pytest.approx(0.5)
    assert tagger.tags_of("fish") == {"NN2": 1, "VVB": 1}
    assert tagger.tags_of("zzz") == {}
    with pytest.raises(ValueError, match="without smoothing"):
        sp.HMMTagger(smoothing="mle").fit(pairs("a/X b/Y")).tag("a")


def test_smoothed_transitions_follow_the_formula():
    tagger = sp.HMMTagger(smoothing="witten_bell").fit(pairs("a/X b/Y", "a/X a/X b/Y"))
    unigram = (2 + 3 * 1 / 3) / (7 + 3)  # Y, among X X X Y Y and two ends
    after_tag = (2 + 2 * unigram) / (3 + 2)
    after_state = (2 + 2 * after_tag) / (3 + 2)
    assert tagger.next_tags("X")["Y"] == pytest.approx(after_state)
    assert tagger.next_tags("<s>", "X")["Y"] == pytest.approx((1 + 2 * after_state) / (2 + 2))


@pytest.mark.parametrize("order", [2, 3])
def test_one_unknown_word_does_not_spoil_the_rest(order):
    tagger = sp.HMMTagger(order).fit(pairs("the/D cat/N sat/V", "the/D dog/N ran/V"))
    assert tagger.tag("the yak sat") == [["D", "N", "V"]]


def test_only_trigrams_see_two_tags_back():
    train = pairs("a/A m/M x/P", "b/B m/M x/Q") * 20
    assert sp.HMMTagger(3).fit(train).tag(["a m x", "b m x"]) == [list("AMP"), list("BMQ")]
    first, second = sp.HMMTagger(2).fit(train).tag(["a m x", "b m x"])
    assert first[2] == second[2]


def test_only_lexicalised_states_see_the_word_before():
    train = pairs("to/T x/V", "of/T x/N") * 20
    assert sp.HMMTagger().fit(train).tag(["to x", "of x"]) == [list("TV"), list("TN")]
    first, second = sp.HMMTagger(lexicalized=0).fit(train).tag(["to x", "of x"])
    assert first == second


def test_a_capital_says_less_at_the_start_where_the_lower_case_form_speaks():
    tagger = sp.HMMTagger().fit(TRAIN + [[(w.capitalize(), t), *rest] for (w, t), *rest in TRAIN])
    assert tagger.tag(["the cat see Blorp", "the blorpness glorpize"]) == [
        list("DNVP"),
        list("DNV"),
    ]


def test_raw_prose_is_cut_as_the_training_text_was():
    tagger = sp.HMMTagger().fit(pairs("I/P do/V n't/R ./S"))
    assert list(tagger.cut_prose("I don't.\nI do's.")) == [
        ["I", "do", "n't", "."],
        ["I", "do's", "."],
    ]
    assert tagger.tag(tagger.cut_prose("")) == []


def whole_spans(tags):
    """BIO or BIOES tags, by a grammar."""
    bio, bioes = r"(O |B-(.) (I-\2 )*)*", r"(O |S-. |B-(.) (I-\2 )*E-\2 )*"
    return any(re.fullmatch(grammar, " ".join(tags) + " ") for grammar in (bio, bioes))


@pytest.mark.parametrize(
    "sentences",
    [
        ("new/B-x york/I-x city/I-x is/O big/B-y", "the/O old/B-y man/I-y"),
        ("new/B-x york/I-x city/E-x is/O big/S-y", "the/O old/B-y man/E-y"),
    ],
    ids=["BIO", "BIOES"],
)
def test_spans_come_out_whole(sentences, tmp_path):
    slip = pairs("is/O york/I-x")
    sp.HMMTagger().fit(pairs(*sentences) * 100 + slip).save(tmp_path / "tagger")
    tagger = sp.load(tmp_path / "tagger")
    texts = list(product(["new", "york", "city", "man", "is", "zzz"], repeat=3))
    assert all(map(whole_spans, tagger.tag(texts)))
    assert tagger.tag("new york city is big") == [[tag for _, tag in pairs(*sentences)[0]]]
    for ranked in tagger.nbest(texts, 300):
        assert all(whole_spans(scored.tags) for scored in ranked)
        assert sum(math.exp(scored.log_prob) for scored in ranked) == pytest.approx(1, abs=1e-4)
    assert tagger.score("york").isfinite()


def test_spans_may_open_inside_if_the_training_text_or_the_lexicon_says_so():
    iob1 = pairs("york/I-x leeds/B-x is/O", "is/O york/I-x") * 20
    assert sp.HMMTagger().fit(iob1).tag("is york") == [["O", "I-x"]]
    tagger = sp.HMMTagger(lexicon={"york": "I-x"}).fit(pairs("new/B-x york/I-x is/O") * 20)
    assert tagger.tag("is york") == [["O", "I-x"]]


def test_a_word_keeps_its_sixteen_commonest_tags():
    train = [[("a", f"t{n}")] for n in range(30) for _ in range(10 + n)]
    (words,) = sp.HMMTagger().fit(train).alternatives("a", threshold=0)
    assert set(words[0]) == {f"t{n}" for n in range(14, 30)}


def test_closed_classes_are_not_guessed():
    (guesses,) = sp.HMMTagger().fit(TRAIN).alternatives("zzz cat see", threshold=0)
    assert set(guesses[0]) <= {"N", "V", "P"}


@pytest.mark.parametrize("most_entries", [1 << 24, 30])
def test_every_state_has_a_distribution_over_states_and_over_words(most_entries, monkeypatch):
    monkeypatch.setattr(transitions, "_MOST_ENTRIES", most_entries)
    tagger = sp.HMMTagger().fit(TRAIN)
    states = torch.arange(len(tagger.states.tags))
    cube = tagger.state_transitions.score(states[:, None, None], states[:, None], states)
    assert (cube.logsumexp(2).abs() < 1e-5).all()
    emitted = torch.bincount(tagger.emissions.states, tagger.emissions.scores.exp())
    no_past = len(tagger.tag_names) + 1
    assert ((emitted - 1).abs() < 1e-5).tolist() == (states != no_past).tolist()
    assert (tagger.emissions.states.bincount()[no_past + 1 :] == 1).all()


def test_its_score_is_the_sum_over_all_states():
    tagger, words = sp.HMMTagger().fit(TRAIN), ["zzz", "can", "fish"]
    first, boundary, total = tagger.emissions.first, len(tagger.tag_names), 0.0
    entries = [range(first[i], first[i + 1]) for i in map(tagger.vocabulary.__getitem__, words)]
    for chosen in map(list, product(*entries)):
        path = torch.tensor([boundary, boundary, *tagger.emissions.states[chosen], boundary])
        arcs = tagger.state_transitions.score(path[:-2], path[1:-1], path[2:])
        total += math.exp(arcs.sum() + tagger.emissions.scores[chosen].sum())
    assert float(tagger.score([words])) == pytest.approx(math.log(total), abs=1e-4)


def test_a_lexicon_restricts_known_and_unknown_words(write, tmp_path):
    path = write("lexicon.txt", "can M\nblorpness D\nblorpness A\n")
    sp.HMMTagger(lexicon=path).fit(TRAIN).save(tmp_path / "tagger")
    path.unlink()
    (words,) = sp.load(tmp_path / "tagger").alternatives("the can see blorpness", threshold=0)
    assert (set(words[1]), set(words[3])) == ({"M"}, {"A", "D"})
    with pytest.raises(ValueError, match="'can' the tag 'MD'"):
        sp.HMMTagger(lexicon={"can": ["MD"]}).fit(TRAIN)


@pytest.mark.parametrize(
    "settings",
    [
        {"order": 4},
        {"lexicalized": -1},
        {"smoothing": "katz"},
        {"lexicon": {"a": []}},
        {"lexicon": 3},
    ],
    ids=str,
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        sp.HMMTagger(**settings)


def test_words_are_normalised_as_the_tokenizer_says():
    tagger = sp.HMMTagger(tokenizer=sp.Tokenizer(lowercase=True)).fit(TRAIN)
    shouted = [[word.upper() for word, _ in sentence] for sentence in TEST]
    assert tagger.confidences(shouted) == tagger.confidences(TEST)


@pytest.mark.parametrize(("column", "least"), [("upos", 0.948), ("xpos", 0.94)])
def test_accuracy_and_calibration_on_english(column, least):
    folder = Path(os.environ.get("SEQPROB_TREEBANKS", "missing"), "en_ewt")
    files = [next(folder.glob(f"*{split}.conllu*"), None) for split in ("train", "dev")]
    if None in files:
        pytest.skip("no en_ewt in SEQPROB_TREEBANKS")
    tagger = sp.HMMTagger().fit(sp.Corpus.read(files[0], tags=column))
    accuracy = sp.accuracy(tagger, files[1]).accuracy
    assert accuracy > least
    confidences = list(chain.from_iterable(tagger.confidences(sp.Corpus.read(files[1]))))
    assert sum(confidences) / len(confidences) == pytest.approx(accuracy, abs=0.01)
