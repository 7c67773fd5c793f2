import math

import pytest
import torch

from seqprob import ops
from tests.ops.chain.cases import KINDS, all_paths, close, random_chains


@pytest.mark.parametrize("kind", KINDS)
def test_a_users_semiring_counts_the_possible_paths(kind):
    arguments = random_chains(4, 4, 3, kind, zeros=0.2)
    counting = ops.Semiring(torch.sum, torch.mul, lambda scores: scores.isfinite().long())
    expected = [int(all_paths(arguments, b)[1].isfinite().sum()) for b in range(4)]
    assert ops.semiring_sum(*arguments, semiring=counting).tolist() == expected


def test_an_element_may_be_several_numbers():
    """The expectation semiring holds (weight, weight times score)."""
    arguments = random_chains(3, 4, 3, scale=0.5, dtype=torch.float64)
    expectation = ops.Semiring(
        sum=torch.sum,
        times=lambda a, b: torch.stack([a[0] * b[0], a[0] * b[1] + a[1] * b[0]]),
        lift=lambda scores: torch.stack([scores.exp(), scores.exp() * scores]),
    )
    mass, moment = ops.semiring_sum(*arguments, semiring=expectation)
    close(mass.log() - moment / mass, ops.entropy(*arguments))


def test_log_sums_of_nothing_have_no_nan_gradient():
    scores = torch.tensor([[-math.inf, -math.inf], [0, -math.inf], [1, 1]], requires_grad=True)
    for total in (ops.logsumexp(scores, 1), ops.logaddexp(*scores.T)):
        close(total.detach(), [-math.inf, 0, 1 + math.log(2)])
        close(torch.autograd.grad(total.sum(), scores)[0], [[0, 0], [1, 0], [0.5, 0.5]])
