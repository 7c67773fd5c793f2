import gzip
import math
from pathlib import Path

import pytest
import torch

import seqprob as sp
from seqprob.models.classes import read_classes
from seqprob.models.classes.hierarchy import bit_paths
from tests.models.contract import PROBES, TRAIN, LanguageModelContract, close

SOME = {"the": "D", "a": "D", "cat": "N", "dog": "N", "yak": "N", "x": "N", "sat": "old"}
TAGGED = [
    [("they", "P"), ("can", "M"), ("fish", "V")],
    [("the", "D"), ("fish", "N"), ("can", "M"), ("swim", "V")],
    [("the", "D"), ("can", "N"), ("holds", "V"), ("fish", "N")],
]


class TestGivenClasses(LanguageModelContract):
    def make(self, **kwargs):
        return sp.ClassLM(SOME, order=3, **kwargs)


def groups(model):
    found = {}
    for word in model.vocabulary:
        found.setdefault(model.class_of(word), set()).add(word)
    return sorted(map(sorted, found.values()))


def test_a_word_seen_once_keeps_its_class_and_its_share():
    model = sp.ClassLM({"a": 7, "b": 7}, order=1, smoothing="mle").fit(["a a a b c c c c c"])
    probs = model.next_log_probs("")[0].exp()
    close(probs[[model.vocabulary[word] for word in "abc"]], torch.tensor([0.3, 0.1, 0.5]))


def test_unlisted_words_stand_alone_unless_they_are_rare():
    model = sp.ClassLM(SOME).fit(TRAIN)
    rare = next(word for word in model.vocabulary if word.startswith("rare"))
    words = ["the", "dog", "sat", "old", "saw", rare, "yak"]
    assert list(map(model.class_of, words)) == ["D", "N", "old", "old'", "saw", "<unk>", "<unk>"]


def test_unknown_words_are_expected_though_the_rare_ones_have_classes():
    text = [f"dear name{n} hello there" for n in range(50)]
    model = sp.ClassLM({f"name{n}": "NAME" for n in range(50)}, order=2).fit(text)
    after_dear, after_hello = model.next_log_probs(["dear", "hello"])[:, model.vocabulary.unk_id]
    assert after_dear > math.log(0.4)
    assert after_hello < math.log(0.02)


def test_listed_words_are_spelled_as_the_vocabulary_spells_them():
    given = {"the": "D", "The": "X", "CAFE\u0301": "N"}
    model = sp.ClassLM(given, tokenizer=sp.Tokenizer(lowercase=True)).fit(["The caf\u00e9"])
    assert [model.class_of("the"), model.class_of("caf\u00e9")] == ["D", "N"]


def test_a_words_class_is_its_commonest_tag():
    own = sp.ClassLM("tags").fit(TAGGED)
    other = sp.ClassLM(sp.Corpus.from_sentences(TAGGED)).fit(["can fish swim"])
    for model in (own, other):
        assert list(map(model.class_of, ["can", "fish", "swim"])) == ["M", "N", "V"]
    with pytest.raises(ValueError, match="no tags"):
        sp.ClassLM("tags").fit(TRAIN)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("the\t3\n0\t3\n1\t1\n", ["3", "3", "1"]),
        ("the D\n0 D\n1 N", ["D", "D", "N"]),
        ("the\t1\t50\n0\t1\t7\n1\t0\t2\n", ["1", "1", "0"]),
        ("01\tthe\t50\n01\t0\t7\n1\t1\t2\n", ["01", "01", "1"]),
        ("01 the\n01 0\n1 1\n", ["01", "01", "1"]),
        ("C-1 0.9999 the\nC-1 1e-04 0\nC-2 1 1\n", ["C-1", "C-1", "C-2"]),
        ("DET the\nDET .5 0\nONE 1\n", ["DET", "DET", "ONE"]),
        ("\ufeffthe  3 \r\n\r\n0\t3\r\n1 1\r\nthe 3", ["3", "3", "1"]),
    ],
)
def test_the_usual_files_are_read(write, text, labels):
    expected = dict(zip(["the", "0", "1"], labels, strict=True))
    assert read_classes(write("classes", text)) == expected
    assert read_classes(write("classes.gz", gzip.compress(text.encode()))) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "empty"),
        ("the,1\ncat,2\n", "line 1: expected a word and its class"),
        ("the 1\ncat 2\n\ndog\n", "line 4: expected a word and its class"),
        ("the 1\ncat 2\nthe 2\n", "line 3: 'the' is already in the class '1'"),
        ("01 the 5\n1 cat 2\n1 dog\n", "line 3: expected a path"),
        ("CITY 0.5 paris\nCITY 0.5 new york\n", "line 2: .* one word"),
        ("yak 1\nemu 1\n", "no word .* 'yak'"),
        ("the </s>\n", "no word can join"),
    ],
)
def test_bad_files_are_refused(write, text, message):
    with pytest.raises(ValueError, match=message):
        sp.ClassLM(write("classes", text)).fit(TRAIN)


@pytest.mark.parametrize("layout", ["mkcls", "brown", "srilm"])
@pytest.mark.parametrize("classes", [4, SOME, {"the": 0, "a": 0, "<unk>": 1, "cat": 1}])
def test_written_classes_give_the_same_model_which_needs_no_file(layout, classes, tmp_path):
    model, path = sp.ClassLM(classes, order=2).fit(TRAIN), tmp_path / "classes"
    model.write_classes(path, layout)
    sp.ClassLM(path, order=2).fit(TRAIN).save(tmp_path / "lm")
    path.unlink()
    again = sp.load(tmp_path / "lm")
    assert groups(again) == groups(model)
    close(again.score(PROBES), model.score(PROBES))


def test_each_layout_has_its_columns():
    model = sp.ClassLM({"a": 5, "b": 5}).fit(["a a b a"])
    assert model.classes_text() == "<unk>\t0\na\t5\nb\t5\n"
    assert model.classes_text("brown") == "0\t<unk>\t0\n1\ta\t3\n1\tb\t1\n"
    srilm = "CLASS-00000 1 <unk>\nCLASS-00005 0.75 a\nCLASS-00005 0.25 b\n"
    assert model.classes_text("srilm") == srilm
    with pytest.raises(ValueError, match="layout"):
        model.classes_text("csv")
    with pytest.raises(ValueError, match="'a b' cannot be one field"):
        sp.ClassLM(1).fit([["a b"]]).classes_text()


def test_classes_with_like_neighbours_share_a_path():
    pairs = torch.tensor([[1, 50, 1, 40], [30, 1, 50, 1], [1, 40, 1, 50], [50, 1, 30, 1]])
    paths = bit_paths(pairs, torch.arange(4))
    assert paths == ["00", "10", "01", "11"]


def test_a_file_named_tags_is_a_file(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("tags", "the D\n")
    assert sp.ClassLM(Path("tags")).fit(TRAIN).class_of("the") == "D"
