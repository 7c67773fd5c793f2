import pytest
import torch

from seqprob.data import Vocabulary
from seqprob.models.rare_words import novel_counts

VOCABULARY = Vocabulary(["a", "b", "c", "d", "<unk>", "<s>", "</s>"])


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([1, 1, 1, 5, 1, 0, 1], [0, 0, 0, 0, 3, 0, 0]),
        ([1, 1, 1, 0, 0, 0, 2], [0, 0, 0, 0.5, 2.5, 0, 0]),
        ([0, 0, 2, 2, 0, 0, 2], [0.25, 0.25, 0, 0, 0.5, 0, 0]),
    ],
)
def test_the_words_seen_once_are_shared_out_among_those_never_seen(counts, expected):
    assert novel_counts(torch.tensor(counts), VOCABULARY).tolist() == expected
