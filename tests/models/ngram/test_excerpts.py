from collections import Counter

import pytest
import torch

import seqprob as sp
from seqprob.models.ngram.excerpts import Excerpts, enough
from tests.samples import zipf_sentences

LINES = zipf_sentences(300, seed=2, words=40)


@pytest.mark.parametrize("lines", [LINES, [" ".join(LINES)]], ids=["sentences", "one line"])
@pytest.mark.parametrize("order", [1, 2, 4])
def test_holding_out_the_sample_leaves_the_ngrams_between_its_stretches(lines, order, device):
    counts = sp.NGramCounts(lines, order, device=device)
    tokens = [token for line in lines for token in ("<s>", *line.split(), "</s>")]
    half, size = len(tokens) // 2, len(tokens) // 10 // 2
    left = counts.without(counts.sample)
    for n in range(1, order + 1):
        expected = Counter(
            tuple(run[start : start + n])
            for run in (tokens[: half - size], tokens[half:-size])
            for start in range(len(run) - n + 1)
            if "<s>" not in run[start + 1 : start + n]
        )
        assert dict(left.most_common(10**6, n)) == expected


def test_events_inside_a_line_keep_their_whole_contexts():
    words = " ".join(LINES).split()
    counts = sp.NGramCounts([words], 3)
    rows = counts.sample.event_rows(3, counts._find)[-1][1]
    found = counts.trie.ngrams(counts.trie.level(3))[rows - counts.trie.level(3).start]
    stream = torch.tensor([counts.vocabulary[word] for word in ("<s>", *words, "</s>")])
    half, size = len(stream) // 2, len(stream) // 10 // 2
    trigrams = stream.unfold(0, 3, 1)
    assert found.tolist() == [*trigrams[: half - 2][-size:].tolist(), *trigrams[-size:].tolist()]


def test_a_long_text_is_thinned_evenly_and_a_short_one_is_kept():
    text = Excerpts.whole(torch.arange(1_000_000), bos_id=0)
    part = enough(text.stretch, len(text), 3)
    assert (part.ids[part.held] // 100_000).bincount().tolist() == [10_000] * 10
    assert enough(text.stretch, 200_000, 3).held.sum() == 200_000
