import torch

import seqprob as sp
from tests.models.taggers.samples import pairs


def shared(train, words, initial=(False, False)):
    """Which features two words have in common."""
    tagger = sp.UnigramTagger().fit(pairs(train))
    ids = torch.tensor([tagger.vocabulary[word] for word in words])
    first, second = tagger.speller.features(list(words), ids, torch.tensor(initial))
    return set(((first == second) & (first != 0)).nonzero()[:, 0].tolist())


def test_affixes_are_counted_in_characters():
    suffixes, prefixes = set(range(4, 9)), set(range(9, 12))
    assert shared("a/X", ["žluťoučký", "malinký"]) & (suffixes | prefixes) == {4, 5}
    assert shared("a/X", ["किताबें", "किसान"]) & (suffixes | prefixes) == {9, 10}


def test_shapes_ignore_length_and_marks():
    assert 1 in shared("a/X", ["Ab-12", "Éle\u0301ve-7"])
    assert 1 not in shared("a/X", ["Ab-12", "ab-12"])


def test_opening_a_sentence_matters_only_to_capitals():
    assert 0 in shared("a/X", ["go", "go"], (True, False))
    assert 0 not in shared("a/X", ["Go", "Go"], (True, False))


def test_relatives_lend_their_tags_but_no_word_its_own():
    train = "walk/V jump/V table/N"
    assert 13 in shared(train, ["Walk", "JUMP"])
    assert 13 not in shared(train, ["Walk", "Table"]) | shared(train, ["walk", "jump"])
    assert {14, 15, 16} <= shared(train, ["walked", "jumped"])
    assert not {14, 15} & shared(train, ["walks", "tables"])
