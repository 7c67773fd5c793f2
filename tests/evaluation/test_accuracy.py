import math
from xml.etree import ElementTree

import pytest
import torch

import seqprob as sp
from seqprob.evaluation import plot_confusions
from seqprob.evaluation.tag_spans import span_counts
from tests.models.taggers.samples import pairs

TRAIN = pairs("the/D can/N", "we/N can/V", "a/D can/N")


class Fixed(sp.UnigramTagger):
    """It always answers V."""

    def best_tags(self, corpus):
        return torch.full((corpus.token_count,), self.tag_names.index("V"), dtype=torch.int32)


def test_each_share_is_over_its_own_tokens():
    test = pairs("we/N can/V swim/V", "can/V", "the/D yak/N can/X")
    report = sp.accuracy(Fixed().fit(TRAIN), test)
    assert (report.tokens, report.unknown_tokens, report.ambiguous_tokens) == (7, 2, 3)
    assert (report.accuracy, report.known, report.unknown) == (3 / 7, 2 / 5, 1 / 2)
    assert (report.ambiguous, report.sentence_accuracy, report.sentences) == (2 / 3, 1 / 3, 3)
    assert (report.baseline, report.baseline_known, report.baseline_unknown) == (3 / 7, 2 / 5, 0.5)
    assert (report.baseline_ambiguous, report.baseline_sentence_accuracy) == (0, 0)
    assert report.confusions[0] == ("N", "V", 2)
    assert sorted(report.confusions[1:]) == [("D", "V", 1), ("X", "V", 1)]
    assert report.span_f1 is None


def test_a_share_of_nothing_is_nan():
    assert math.isnan(sp.accuracy(sp.UnigramTagger().fit(TRAIN), TRAIN).unknown)


def test_a_test_file_is_read_as_the_training_file_was(write, tmp_path):
    path = write("a.conllu", "1\tdogs\t_\tNOUN\tNNS\t_\t0\troot\t_\t_\n")
    tagger = sp.UnigramTagger().fit(sp.Corpus.read(path, tags="xpos", tag_map={"NNS": "N"}))
    tagger.save(tmp_path / "tagger")
    for test in (path, write("b.txt", "dogs/NNS"), pairs("dogs/NNS"), pairs("dogs/N")):
        assert sp.accuracy(sp.load(tmp_path / "tagger"), test).accuracy == 1
    with pytest.warns(UserWarning, match="never learned"):
        assert sp.accuracy(tagger, path, tags="upos").accuracy == 0
    with pytest.raises(ValueError, match="no tags"):
        sp.accuracy(tagger, ["dogs"])


@pytest.mark.parametrize(
    ("gold", "predicted", "expected"),
    [
        ("B-A I-A O B-B", "B-A I-A O B-A", [1, 2, 2]),
        ("B-A I-A I-A O", "B-A B-A I-A O", [0, 2, 1]),
        ("B-A I-A O B-B", "I-A I-A O I-B", [2, 2, 2]),  # an I opens a span too
        ("B-A I-B O O", "B-A I-A O O", [0, 1, 2]),
        ("O O O B-A I-A", "O O O B-A B-A", [2, 2, 2]),  # the last token is another sentence
        ("B-A E-A S-A O", "B-A E-A I-A O", [2, 2, 2]),
    ],
)
def test_spans_are_counted_as_conlleval_does(gold, predicted, expected):
    names = sorted({*gold.split(), *predicted.split()})
    tags = [torch.tensor(list(map(names.index, row.split()))) for row in (gold, predicted)]
    assert span_counts(*tags, torch.tensor([0, 4, len(tags[0])]), names).tolist() == expected


def test_span_f1():
    tagger = sp.UnigramTagger().fit(pairs("New/B-L York/I-L and/O Rome/B-L"))
    report = sp.accuracy(tagger, pairs("New/B-L York/I-L and/O Rome/O"))
    assert (report.span_precision, report.span_recall, report.span_f1) == (1 / 2, 1, 2 / 3)


def test_ambiguity():
    report = sp.ambiguity(TRAIN)
    assert (report.type_ambiguity, report.token_ambiguity) == (1 / 4, 3 / 6)
    assert (report.tags_per_token, report.types, report.tokens, report.tags) == (1.5, 4, 6, 3)


def test_tags_stay_text_in_the_plot(tmp_path):
    report = sp.accuracy(sp.UnigramTagger().fit(pairs(r"a/$\x b/<y$")), pairs("a/<y$"))
    plot_confusions(report, tmp_path / "errors.svg")  # as TeX, the label would not parse
    assert ElementTree.parse(tmp_path / "errors.svg").getroot().tag.endswith("svg")
    with pytest.raises(ValueError, match="not supported"):
        plot_confusions(report, tmp_path / "errors.xyz")
    assert [path.name for path in tmp_path.iterdir()] == ["errors.svg"]
