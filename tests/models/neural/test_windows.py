from dataclasses import replace
from itertools import pairwise

import pytest
import torch

from seqprob.data import Packed, Vocabulary
from seqprob.models.neural.lanes import LaneBatches
from seqprob.models.neural.windows import passages, windows

VOCABULARY = Vocabulary("abcdefg")


def spelled(sentences, device, *args, **kwargs):
    return words_of(windows(VOCABULARY.encode(sentences).to(device), VOCABULARY, *args, **kwargs))


def words_of(rows):
    words = [VOCABULARY.words[id_] for id_ in rows.ids.tolist()]
    return [" ".join(words[begin:end]) for begin, end in pairwise(rows.offsets.tolist())]


def test_long_sentences_are_cut_evenly_and_later_parts_have_no_past(device):
    assert spelled(["a b", "", "a b c d e f g"], device, 3) == [
        *["<s> a b </s>", "<s> </s>"],
        *["<s> a b", "</s> c d e", "</s> f g </s>"],
    ]


@pytest.mark.parametrize(("sentence", "cuts"), [("a b c", 2), ("", 0)])
def test_some_short_sentences_are_cut_too(sentence, cuts, device):
    rows = spelled([sentence] * 70, device, 9, cut_some=True)
    assert rows.count("</s> c </s>") == rows.count("<s> a b") == len(rows) - 70 == cuts


def test_passages_end_with_their_document_and_between_sentences_where_they_can(device):
    sentences = VOCABULARY.encode(["a", "b c", "d e", "a b c d e f g", "g"])
    sentences = replace(sentences, documents=torch.tensor([0, 0, 0, 1, 2])).to(device)
    assert words_of(passages(sentences, VOCABULARY, 6)) == [
        *["<s> a </s> b c </s>", "<s> d e </s>"],
        *["<s> a b c d e f", "</s> g </s>", "<s> g </s>"],
    ]


@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_lanes_hold_each_event_once_and_go_on_only_within_a_passage(ranks):
    offsets = torch.tensor([0, 2, 12, 17, 40, 44])
    batches, targets = LaneBatches(Packed(torch.arange(44).int(), offsets), 9, window=3), []
    for rank in range(ranks):
        torch.manual_seed(0)
        steps, last = list(batches.part(rank, ranks)), {}
        assert len(steps) == len(batches) == 5
        for rows, fresh in filter(None, steps):
            for lane, row in enumerate(rows.ids.split(rows.lengths.tolist())):
                if len(row) > 1:
                    goes_on = lane in last and row[0] not in offsets
                    assert fresh[lane] != goes_on
                    assert not goes_on or last[lane] == (row[0], 4)  # with no padding between
                    last[lane] = (row[-1], len(row))
                    targets += row[1:].tolist()
    assert sorted(targets) == [id_ for id_ in range(44) if id_ not in offsets]
