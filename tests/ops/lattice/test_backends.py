import math
from importlib import import_module
from itertools import pairwise

import pytest
import torch
from torch.testing import assert_close

from seqprob.ops.lattice import Candidates, Lattice, Transitions, reference
from tests.conftest import DEVICES
from tests.ops.lattice.cases import enumerate_paths, log_total, on_device, random_case

LENGTHS = [3, 0, 1, 5, 2, 4]


@pytest.fixture(params=["reference", "cpu", "cuda"])
def run(request):
    """`run("viterbi", lattice, transitions)` on one back end, with results on the CPU."""
    if request.param == "cuda":
        pytest.importorskip("triton")
    backend = import_module(f"seqprob.ops.lattice.{request.param}")
    device = "cpu" if request.param == "cpu" else DEVICES[-1]

    def call(name, lattice, transitions, *more):
        result = getattr(backend, name)(*on_device(device, lattice, transitions), *more)
        return tuple(part.cpu() for part in result) if isinstance(result, tuple) else result.cpu()

    return call


@pytest.fixture(params=[0.0, 0.25], ids=["dense", "forbidden"])
def case(request):
    lattice, transitions, cube = random_case(5, LENGTHS, forbidden=request.param)
    paths = list(enumerate_paths(lattice, cube))
    impossible = [sentence[0][0] == -math.inf for sentence in paths]
    assert any(impossible) == bool(request.param)
    assert not all(impossible)
    return lattice, transitions, cube, paths


def spans(lattice):
    return [slice(*span) for span in pairwise(lattice.offsets.tolist())]


def test_viterbi_and_kbest_match_enumeration(run, case):
    lattice, transitions, _, expected = case
    best, best_scores = run("viterbi", lattice, transitions)
    states, scores = run("kbest", lattice, transitions, 4)
    assert torch.equal(best, states[0])
    assert_close(best_scores, scores[:, 0])
    for own, span, paths in zip(scores, spans(lattice), expected, strict=True):
        for rank, (score, path) in enumerate((paths + [(-math.inf, [])] * 4)[:4]):
            assert float(own[rank]) == pytest.approx(score)
            nothing = [-1] * (span.stop - span.start)
            assert states[rank, span].tolist() == (path if score > -math.inf else nothing)


def test_forward_gives_the_total_of_every_prefix(run, case):
    lattice, transitions, cube, expected = case
    gains = run("forward", lattice, transitions).split([n + 1 for n in LENGTHS])
    for index, (own, span) in enumerate(zip(gains, spans(lattice), strict=True)):
        assert_close(own.sum(), log_total(expected[index]))
        for length in range(1, len(own)):
            prefix = lattice._replace(
                offsets=torch.tensor([span.start, span.start + length]),
                openings=lattice.openings[index, None],
            )
            assert_close(own[:length].sum(), log_total(next(enumerate_paths(prefix, cube, False))))


def test_marginals_match_enumeration(run, case):
    lattice, transitions, cube, expected = case
    table = torch.zeros(len(lattice.rows), len(cube))
    for span, paths in zip(spans(lattice), expected, strict=True):
        for score, path in paths:
            if score > -math.inf:
                table[range(span.start, span.stop), path] += math.exp(score - log_total(paths))
    own = lattice.candidates.select(lattice.rows)
    assert_close(run("marginals", lattice, transitions), table[own.owners(), own.states])


def test_lists_wider_than_a_tile_agree_with_the_reference(run):
    lattice, transitions, _ = random_case(1, [3], states=45, most=37)
    lattice = lattice._replace(rows=torch.tensor([1, 7, 1]).int())
    for name, more in [("viterbi", ()), ("forward", ()), ("marginals", ())]:
        expected = getattr(reference, name)(lattice, transitions, *more)
        assert_close(run(name, lattice, transitions, *more), expected)


def test_ties_go_to_the_earlier_candidate(run):
    lattice = Lattice(
        Candidates(torch.tensor([0, 3]), torch.tensor([2, 0, 1]).int(), torch.zeros(3)),
        *(torch.zeros(2).int(), torch.tensor([0, 2]), torch.zeros(1).int(), 0),
    )
    flat = Transitions.from_rows(torch.zeros(1, 3), torch.zeros(3, 3, dtype=torch.long))
    assert run("viterbi", lattice, flat)[0].tolist() == [2, 2]
    assert run("kbest", lattice, flat, 4)[0].tolist() == [[2, 2], [0, 2], [1, 2], [2, 0]]


@pytest.mark.parametrize("lengths", [[], [0]])
def test_a_lattice_without_tokens(run, lengths):
    lattice, transitions, _ = random_case(0, lengths)
    assert run("viterbi", lattice, transitions)[1].shape == (len(lengths),)
    assert run("kbest", lattice, transitions, 2)[0].shape == (2, 0)
    assert run("forward", lattice, transitions).shape == (len(lengths),)
    assert run("marginals", lattice, transitions).shape == (0,)
