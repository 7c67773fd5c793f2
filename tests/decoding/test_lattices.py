from itertools import product

import pytest
import torch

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
