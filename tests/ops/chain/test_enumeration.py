"""Every back end against the list of all paths."""

import math

import pytest
import torch

from seqprob import ops
from tests.ops.chain.cases import KINDS, all_paths, close, random_chains, with_gradients

CASES = [(3, 4, 3, "shared", 0.0), *[(4, 4, 3, kind, 0.3) for kind in KINDS]]
CASES += [(3, 1, 2, "per_step", 0.0), (3, 2, 9, "per_step", 0.5), (2, 3, 1, "shared", 0.0)]


@pytest.fixture(params=CASES, ids=str)
def arguments(request):
    *shape, zeros = request.param
    return random_chains(*shape, zeros=zeros, seed=CASES.index(request.param))


def listed(arguments):
    return [all_paths(arguments, sequence) for sequence in range(len(arguments[0]))]


def posterior(scores):
    return scores.softmax(0) if scores.isfinite().any() else torch.zeros_like(scores)


def test_log_partition_sums_the_paths(backend, arguments):
    expected = [scores.logsumexp(0) for _, scores in listed(arguments)]
    close(backend.log_partition(*arguments), expected)


def test_viterbi_and_kbest_rank_the_paths(backend, arguments):
    k, steps = 6, arguments[0].shape[1]
    best, best_scores = backend.viterbi(*arguments)
    found, found_scores = backend.kbest(*arguments, k=k)
    for sequence, (paths, scores) in enumerate(listed(arguments)):
        top = scores.argsort(descending=True)[: min(k, scores.isfinite().sum())]
        expected = torch.full((k, steps), -1)
        expected[: len(top), : paths.shape[1]] = paths[top]
        expected_scores = [*scores[top], *[-math.inf] * (k - len(top))]
        assert torch.equal(found[sequence], expected)
        assert torch.equal(best[sequence], expected[0])
        close(found_scores[sequence], expected_scores)
        close(best_scores[sequence], expected_scores[0])
    close(ops.path_score(*arguments, paths=found), found_scores)


def test_marginals_and_entropy_are_the_posteriors(backend, arguments):
    expected, entropies = torch.zeros(arguments[0].shape, dtype=torch.float64), []
    for sequence, (paths, scores) in enumerate(listed(arguments)):
        for step, states in enumerate(paths.T):
            expected[sequence, step].index_add_(0, states, posterior(scores))
        entropies.append(torch.special.entr(posterior(scores)).sum())
    close(backend.marginals(*arguments), expected)
    close(backend.entropy(*arguments), entropies)


def test_gradients_are_those_of_the_listed_sum(backend, arguments):
    leaves, weights = with_gradients(arguments), torch.linspace(-1, 2, len(arguments[0]))
    totals = torch.stack([ops.logsumexp(scores, 0) for _, scores in listed(leaves)])
    expected = torch.autograd.grad(totals, leaves[:4], weights, materialize_grads=True)
    for actual, wanted in zip(backend.gradients(arguments, weights), expected, strict=True):
        close(actual, wanted)


def test_path_scores_and_their_gradients(backend, arguments):
    leaves, (count, steps, _) = with_gradients(arguments), arguments[0].shape
    given, expected = torch.full((count, 3, steps), -1), []
    for sequence, (paths, scores) in enumerate(listed(leaves)):
        chosen = [len(paths) // 3, len(paths) * 3 // 4]
        given[sequence, :2, : paths.shape[1]] = paths[chosen]
        expected.append(torch.cat([scores[chosen], torch.tensor([-math.inf])]))
    expected, weights = torch.stack(expected), torch.arange(count * 3.0).view(count, 3)
    close(backend.path_score(*arguments, paths=given), expected.detach())
    wanted = torch.autograd.grad(expected, leaves[:4], weights, materialize_grads=True)
    found = backend.gradients(arguments, weights, "path_score", paths=given)
    for actual, gradient in zip(found, wanted, strict=True):
        close(actual, gradient)


@pytest.mark.parametrize("kind", KINDS)
def test_samples_follow_the_posterior(numba_kernels, kind):
    arguments, draws = random_chains(4, 3, 3, kind, zeros=0.15, scale=1.0), 40_000
    generator = torch.Generator().manual_seed(0)
    samples = numba_kernels.sample(*arguments, num_samples=draws, generator=generator)
    for drawn, (paths, scores) in zip(samples, listed(arguments), strict=True):
        length = paths.shape[1]
        shares = (drawn[:, None, :length] == paths).all(2).double().mean(0)
        assert (drawn[:, length:] == -1).all()
        assert (shares - posterior(scores)).abs().max() < 0.012  # over 4 standard deviations
        assert not shares[scores == -math.inf].any()
