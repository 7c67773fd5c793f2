import torch

from seqprob.data import Packed
from seqprob.ops.segments import offsets_of
from seqprob.training import LengthBatches, seeded


def tagged_sentences(device):
    lengths = torch.tensor([3, 1, 30, 3, 3, 2, 3, 7, 3, 0, 3, 3])
    ids = torch.arange(int(lengths.sum()), dtype=torch.int32)
    return Packed(ids, offsets_of(lengths), -ids).to(device)


def test_each_pass_holds_every_sentence_once_with_its_tags(device):
    sentences = tagged_sentences(device)
    batches = LengthBatches(sentences, 12, shuffle=True)
    seen = list(batches)
    assert (len(seen), sum(map(len, seen))) == (len(batches), len(sentences))
    assert torch.equal(torch.cat([batch.ids for batch in seen]).sort().values, sentences.ids)
    for batch in seen:
        assert torch.equal(batch.tags, -batch.ids)
        assert len(batch) == 1 or len(batch) * (batch.lengths.max() + 1) <= 12


def test_shuffling_regroups_the_sentences_on_each_pass(device):
    def two_passes(shuffle):
        batches = LengthBatches(tagged_sentences(device), 12, shuffle)
        with seeded(0, device):
            return [{frozenset(batch.ids.tolist()) for batch in batches} for _ in range(2)]

    first, second = two_passes(shuffle=True)
    assert first != second
    first, second = two_passes(shuffle=False)
    assert first == second
