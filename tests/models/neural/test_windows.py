from itertools import pairwise

import pytest

from seqprob.data import Vocabulary
from seqprob.models.neural.windows import windows

VOCABULARY = Vocabulary("abcdefg")


def spelled(sentences, device, *args, **kwargs):
    rows = windows(VOCABULARY.encode(sentences).to(device), VOCABULARY, *args, **kwargs)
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
