"""Inputs on which chain code is known to go wrong."""

import math

import pytest
import torch

from seqprob import ops
from tests.ops.chain.cases import KINDS, banded, close, random_chains

INF = math.inf


def h0(observed):
    """A two-state HMM's arguments for rows of observed symbols."""
    emissions = torch.tensor([[0.9, 0.1], [0.25, 0.75]]).T[torch.tensor(observed)]
    transitions, initial = torch.tensor([[0.7, 0.3], [0.2, 0.8]]), torch.tensor([0.6, 0.4])
    return emissions.log(), transitions.log(), initial.log()


def test_a_long_sequence_does_not_underflow():
    assert ops.log_partition(*h0([[0] * 2000])).item() == pytest.approx(-832.929835, abs=2e-4)


def test_lengths_of_zero_one_and_two(backend):
    arguments = *h0([[0, 1], [0, 1], [1, 1]]), None, torch.tensor([1, 2, 0])
    close(backend.log_partition(*arguments).exp(), [0.64, 0.2213, 1])
    paths, scores = backend.viterbi(*arguments)
    assert paths.tolist() == [[0, -1], [0, 1], [-1, -1]]
    close(scores.exp(), [0.54, 0.1215, 1])
    close(backend.kbest(*arguments, k=2)[1][2], [0, -INF])
    close(backend.marginals(*arguments).sum(2), [[1, 0], [1, 1], [0, 0]])
    close(ops.path_score(*arguments, paths=paths), scores)
    assert backend.entropy(*arguments)[2] == 0


def test_an_impossible_sequence_leaves_the_others_alone(backend):
    identity = torch.eye(2).log()
    emissions = identity[torch.tensor([[0, 1, 1], [0, 0, 0]])]
    arguments = emissions, identity, identity[0], torch.zeros(2), None
    paths, scores = backend.viterbi(*arguments)
    assert (paths.tolist(), scores.tolist()) == ([[-1] * 3, [0] * 3], [-INF, 0])
    assert backend.log_partition(*arguments).tolist() == [-INF, 0]
    assert backend.marginals(*arguments).tolist() == [[[0, 0]] * 3, [[1, 0]] * 3]
    assert backend.sample(*arguments).tolist() == [[[-1] * 3], [[0] * 3]]
    assert backend.entropy(*arguments).tolist() == [0, 0]
    assert backend.gradients(arguments, torch.ones(2))[1].tolist() == [[2, 0], [0, 0]]


def test_viterbi_is_not_the_argmax_of_the_posteriors(backend):
    transitions = torch.tensor([[1.0, 0, 0], [0, 1, 0], [0, 1, 0]]).log()
    arguments = torch.zeros(1, 2, 3), transitions, torch.tensor([0.4, 0.3, 0.3]).log()
    assert backend.viterbi(*arguments)[0].tolist() == [[0, 0]]
    assert backend.marginals(*arguments).argmax(2).tolist() == [[0, 1]]


def test_exact_ties_go_to_the_lowest_state(backend):
    emissions = torch.zeros(1, 3, 20)
    emissions[0, 1, :11] = -1
    assert backend.viterbi(emissions, torch.zeros(20, 20))[0].tolist() == [[0, 11, 0]]


def test_forbidden_arcs_get_a_gradient_of_zero(backend):
    emissions, _, _, final, lengths = random_chains(3, 6, 3)
    transitions, initial = banded(3, 0, 1), torch.tensor([0, -INF, -INF])
    gradients = backend.gradients((emissions, transitions, initial, final, lengths), torch.ones(3))
    assert all(gradient.isfinite().all() for gradient in gradients)
    assert not gradients[1][transitions == -INF].any()
    close(gradients[1].sum(), (lengths - 1).sum())


@pytest.mark.parametrize("lag", [30.0, 1e3, 1e7])
def test_a_state_far_behind_may_be_the_only_one_to_finish(backend, lag):
    """State 0 leads all the way, but only states 1 and 2 may end, and they start apart from it."""
    generator = torch.Generator().manual_seed(0)
    emissions = torch.randn(1, 12, 3, generator=generator)
    emissions[0, :, 0] += lag
    transitions = torch.tensor([[0, -INF, -INF], [-INF, -0.3, -1.1], [-INF, -INF, -0.2]])
    arguments = emissions, transitions, None, torch.tensor([-INF, 0, 0])
    alone = emissions[:, :, 1:].double(), transitions[1:, 1:].double()
    close(backend.log_partition(*arguments), ops.log_partition(*alone))
    close(backend.marginals(*arguments)[:, :, 1:], ops.marginals(*alone))
    assert torch.equal(backend.viterbi(*arguments)[0] - 1, ops.viterbi(*alone).paths)


def test_a_long_left_to_right_chain_is_exact(numba_kernels, reference):
    emissions = random_chains(1, 1500, 24, scale=8.0)[0]
    ends = torch.eye(24).log()
    arguments = emissions, banded(24, 0, 1), ends[0], ends[-1]
    close(numba_kernels.marginals(*arguments), reference.marginals(*arguments), 1e-4)
    assert torch.equal(numba_kernels.viterbi(*arguments)[0], reference.viterbi(*arguments)[0])


def test_a_million_float32_steps_match_float64(device):
    arguments = [part.to(device) for part in random_chains(1, 10**6, 5)]
    arguments[0] -= 3
    wide = [part.double() if part.is_floating_point() else part for part in arguments]
    paths, score = ops.viterbi(*arguments)
    best = ops.viterbi(*wide).scores.item()
    assert ops.path_score(*wide, paths=paths).item() == pytest.approx(best, abs=1e-4)
    assert score.item() == pytest.approx(best, rel=2e-7)
    assert ops.log_partition(*arguments).item() == pytest.approx(
        ops.log_partition(*wide).item(), 2e-7
    )
    assert (ops.marginals(*arguments) - ops.marginals(*wide)).abs().max() < 1e-5


@pytest.mark.parametrize("mask", [-1e4, -1e30, torch.finfo(torch.float32).min])
def test_large_finite_masks_act_as_minus_infinity(backend, mask):
    arguments = random_chains(2, 5, 6, zeros=0.25, seed=1)
    finite = [part.nan_to_num(math.nan, neginf=mask) for part in arguments[:4]]
    assert ops.log_partition(*arguments).isfinite().all()
    close(backend.marginals(*finite, arguments[4]), ops.marginals(*arguments))
    assert torch.equal(backend.viterbi(*finite, arguments[4])[0], ops.viterbi(*arguments).paths)


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("value", [math.nan, INF])
@pytest.mark.parametrize("argument", range(4))
def test_nan_or_infinity_spoils_only_its_own_sequence(backend, argument, value, kind):
    arguments = random_chains(2, 3, 3, kind)
    clean = ops.marginals(*arguments)
    arguments[argument].view(-1)[1] = value
    paths, scores = backend.viterbi(*arguments)
    marginals = backend.marginals(*arguments)
    assert scores.isnan().tolist() == [True, False]
    assert backend.log_partition(*arguments).isnan().tolist() == [True, False]
    assert (paths[0] == -1).all()
    assert marginals[0].isnan().any()
    close(marginals[1], clean[1])


@pytest.mark.parametrize(("count", "steps"), [(0, 4), (3, 0)])
def test_no_sequences_or_no_steps(count, steps):
    arguments = torch.zeros(count, steps, 2, requires_grad=True), torch.zeros(2, 2)
    paths, scores = ops.viterbi(*arguments)
    for result in (scores, ops.entropy(*arguments), ops.path_score(*arguments, paths=paths)):
        assert result.tolist() == [0] * count
    assert ops.kbest(*arguments, k=2).scores.tolist() == [[0, -INF]] * count
    assert ops.sample(*arguments, num_samples=5).shape == (count, 5, steps)
    ops.log_partition(*arguments).sum().backward()
    assert arguments[0].grad.shape == ops.marginals(*arguments).shape == (count, steps, 2)
