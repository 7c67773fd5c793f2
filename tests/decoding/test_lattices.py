from functools import partial
from itertools import product

import pytest
import torch

import seqprob as sp
from seqprob.data import Packed
from seqprob.decoding.lattices import Choices, search
from seqprob.decoding.tokens import token_text
from seqprob.ops.segments import offsets_of, split_list

LATTICES = [
    [["the", "a"], ["cat", "catalog", "dog"], ["sat"], ["on", "home"], ["the", "day"]],
    [],
    [["have", "heaven"]],
    [["a", "ice"], ["nice", "is", "a"], ["day", "cold"]],
]


def test_any_model_finds_the_best_path_and_the_sum(any_model):
    text, device = token_text(any_model.vocabulary), any_model.device
    positions = [position for lattice in LATTICES for position in lattice]
    words = [word for position in positions for word in position]
    own = torch.rand(len(words), generator=torch.Generator().manual_seed(0))
    first, offsets = (offsets_of(torch.tensor(list(map(len, p)))) for p in (positions, LATTICES))
    tokens = text.encode(words, first=False)
    choices = Choices(*(part.to(device) for part in (offsets, first, own, tokens)))
    best, total = search(any_model, choices, 32), search(any_model, choices, 32, summing=True)
    options = split_list(split_list(list(range(len(words))), first), offsets)
    for number, path in enumerate(split_list(best.paths.tolist(), offsets)):
        paths = [torch.tensor(one).long() for one in product(*options[number])]
        scores = any_model.score([tokens.select(one).ids.tolist() for one in paths]).cpu()
        scores += torch.stack([own[one].sum() for one in paths])
        assert path == paths[scores.argmax()].tolist()
        assert float(best.scores[number]) == pytest.approx(float(scores.max()), abs=1e-3)
        assert float(total.scores[number]) == pytest.approx(float(scores.logsumexp(0)), abs=1e-3)


@pytest.mark.parametrize(
    ("order", "smoothing"), [(1, "add_one"), (2, "mle"), (3, "stupid_backoff"), (5, "witten_bell")]
)
@pytest.mark.parametrize("summing", [False, True])
def test_the_ngram_kernel_agrees_with_the_general_search(order, smoothing, summing, monkeypatch):
    torch.manual_seed(order)
    model = sp.NGramLM(order, smoothing).fit(torch.randint(40, (500, 12)).tolist())
    model = model.quantize() if order == 5 else model
    # One position is wide enough to outgrow the kernel's first buffers.
    counts = torch.randint(1, 4, (60,)).index_fill(0, torch.tensor([20]), 400)
    lengths = torch.randint(1, 3, (int(counts.sum()),))
    tokens = Packed(torch.randint(40, (int(lengths.sum()),)).int(), offsets_of(lengths))
    choices = Choices(
        torch.tensor([0, 0, 9, 60]), offsets_of(counts), -torch.rand(len(lengths)), tokens
    )
    searches = [{"beam": 10**5}, {"beam": 1}, {"beam": 10**5, "margin": 0.0}]
    run = partial(search, model, choices, floor=-9.0, summing=summing)
    compiled = [run(**settings) for settings in searches[: 1 if summing else 3]]
    monkeypatch.setattr(sp.NGramLM, "_search_on_cpu", None)
    for found, settings in zip(compiled, searches, strict=False):
        expected = run(**settings)
        torch.testing.assert_close(found.scores, expected.scores, atol=1e-3, rtol=0)
        assert summing or found.paths.equal(expected.paths)
