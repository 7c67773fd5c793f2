import pytest
import torch
from torch.testing import assert_close

import seqprob as sp
from seqprob.models.neural.adaptive import AdaptiveLayers
from seqprob.models.neural.plan import Plan

COUNTS = torch.tensor([1.0, 50, 0, 7, 30, 2, 9, 3, 20])  # <s> is id 2


@pytest.mark.parametrize("tied", [True, False])
def test_it_starts_as_the_unigram_model_and_all_routes_agree(tied, device):
    words = AdaptiveLayers(9, 32, 2, tied, [3, 6]).to(device)
    loss = words.prepare(COUNTS.to(device), candidates=9)
    assert words.ranks.tolist() == [8, 1, 0, 5, 2, 7, 4, 6, 3]
    unigram = words.distribution(torch.zeros(1, 32, device=device))[0].exp()
    assert_close(unigram.cpu(), COUNTS / COUNTS.sum())
    features, targets = torch.randn(8, 32).to(device), COUNTS.nonzero()[:, 0].to(device)
    table = words.distribution(features)
    assert_close(table.exp().sum(1).cpu(), torch.ones(8))
    assert_close(words.log_probs(features, targets), table[range(8), targets])
    assert_close(loss(features, targets), -table[range(8), targets])
    assert len(words.embed(torch.arange(9, device=device)).unique(dim=0)) == 9


def test_a_large_vocabulary_gets_it_by_default_and_far_fewer_weights():
    def cutoffs(words, **settings):
        return Plan.choose(sp.NeuralLM(**settings).settings(), words, 10**7).cutoffs

    assert cutoffs(10_000) == cutoffs(335_000, softmax="full") == []
    assert cutoffs(100, cutoffs=[10, 500]) == [10]
    words = AdaptiveLayers(335_000, 64, 0, True, cutoffs(335_000))
    assert sum(tensor.numel() for tensor in words.parameters()) < 335_000 * 64 / 5


def test_damaged_ranks_are_refused():
    state = sp.NeuralLM(epochs=1, width=4, softmax="adaptive").fit(["a b c"]).state_dict()
    state["network.words.ranks"][0] = 99
    with pytest.raises(ValueError, match="ranks"):
        sp.NeuralLM().load_state_dict(state)
