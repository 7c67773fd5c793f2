"""What holds for every tagger."""

import copy
import math
import pickle
from collections import Counter

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

import seqprob as sp
from tests.conftest import DEVICES
from tests.models.taggers.samples import TEST, TRAIN, pairs

MAKERS = {
    "unigram": sp.UnigramTagger,
    "bigram": lambda: sp.HMMTagger(order=2),
    "trigram": sp.HMMTagger,
    "crf": lambda: sp.CRFTagger(epochs=2, width=16, dropout=0.1, learning_rate=0.03),
}
PROBES = [["the", "can", "can", "fish"], [], ["Zed"], ["<s>", "", "a\nb", "</s>"], ["<unk>", "𝔘"]]


@pytest.fixture(
    scope="module", params=[(kind, device) for kind in MAKERS for device in DEVICES], ids="-".join
)
def tagger(request):
    kind, device = request.param
    return MAKERS[kind]().to(device).fit(TRAIN)


def test_it_learns_from_context_and_spelling(tagger):
    report = sp.accuracy(tagger, TEST)
    if isinstance(tagger, sp.UnigramTagger):
        assert report.accuracy == report.baseline < 0.8
    else:
        assert min(report.ambiguous, report.unknown) > 0.95


def test_every_token_gets_one_tag_whatever_its_batch(tagger):
    tags = tagger.tag(PROBES)
    assert list(map(len, tags)) == list(map(len, PROBES))
    assert tags == [tagger.tag([sentence])[0] for sentence in PROBES]
    assert tagger.tag("the can can fish") == tags[:1]
    assert tagger.tag_corpus(PROBES)[0] == list(zip(PROBES[0], tags[0], strict=True))
    for method in (tagger.tag, tagger.confidences, tagger.alternatives):
        assert (method([]), method([[]])) == ([], [[]])
    assert tagger.nbest([]) == []
    assert tagger.nbest([[]]) == [[([], 0)]]


def test_all_sequences_sum_to_one_and_give_the_marginals(tagger):
    sentences = [["can", "fish"], ["the", "blick", "can"]]
    outputs = [tagger.tag(sentences), tagger.nbest(sentences, 300), tagger.confidences(sentences)]
    outputs += [tagger.alternatives(sentences, threshold) for threshold in (0, 0.2)]
    for best, ranked, confidences, everything, close in zip(*outputs, strict=True):
        log_probs = [scored.log_prob for scored in ranked]
        assert ranked[0].tags == best
        assert log_probs == sorted(log_probs, reverse=True)
        assert len({tuple(scored.tags) for scored in ranked}) == len(ranked)
        assert sum(map(math.exp, log_probs)) == pytest.approx(1, abs=1e-4)
        for at, tag in enumerate(best):
            marginals = Counter()
            for tags, log_prob in ranked:
                marginals[tags[at]] += math.exp(log_prob)
            assert everything[at] == pytest.approx(dict(marginals), abs=1e-4)
            assert confidences[at] == pytest.approx(marginals[tag], abs=1e-4)
            least = 0.2 * max(marginals.values())
            assert list(close[at]) == [name for name, p in marginals.most_common() if p > least]


def test_it_survives_files_checkpoints_and_pickles(tagger, tmp_path):
    tagger.save(tmp_path / "tagger")
    empty, other = type(tagger)(), type(tagger)(**tagger.settings()).fit(pairs("a/X b/Y"))
    other.tag("uses its own words")
    for model in (empty, other):
        model.load_state_dict(tagger.state_dict())
    expected = torch.tensor(tagger.confidences(TEST[:1]))
    for twin in (sp.load(tmp_path / "tagger"), empty, other, pickle.loads(pickle.dumps(tagger))):
        assert twin.tag(PROBES) == tagger.tag(PROBES)
        assert torch.allclose(torch.tensor(twin.confidences(TEST[:1])), expected, atol=1e-3)


def test_a_damaged_file_is_refused(tagger, tmp_path):
    tagger.save(tmp_path / "good")
    with safe_open(tmp_path / "good", "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        metadata = file.metadata()
    for name, tensor in tensors.items():
        if not tensor.numel():
            continue
        damages = [tensor[:-1]]
        if tensor.is_floating_point():
            damages.append(tensor * math.nan)
        elif tensor.dtype == torch.int32 or name.endswith("first"):
            damages += [tensor + 10**6, tensor - 10**6]
        for damaged in damages:
            save_file(tensors | {name: damaged}, tmp_path / "bad", metadata)
            with pytest.raises(ValueError, match="damaged"):
                sp.load(tmp_path / "bad")


def test_one_token_is_enough_to_fit(tagger):
    tiny = copy.deepcopy(tagger).fit(pairs("a/X"))
    assert tiny.tag([["a", "b"]]) == [["X", "X"]]


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_mistakes_are_named(make):
    with pytest.raises(ValueError, match="not fitted"):
        make().tag("a")
    with pytest.raises(ValueError, match="no tags"):
        make().fit(["a b"])
    with pytest.raises(ValueError, match="right column"):
        make().fit([[("a", str(n)) for n in range(5000)]])
