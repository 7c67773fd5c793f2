"""Each kernel against the reference, at sizes that enumeration cannot reach."""

import math

import pytest
import torch

from seqprob import ops
from seqprob.ops.chain import dispatch
from seqprob.ops.chain.cpu import schedule
from tests.ops.chain.cases import KINDS, banded, close, random_chains


def agree(kernels, reference, arguments, tolerance=5e-5):
    weights = torch.linspace(2, -1, len(arguments[0]), dtype=arguments[0].dtype)
    close(kernels.log_partition(*arguments), reference.log_partition(*arguments), tolerance)
    (paths, scores), (_, best) = kernels.viterbi(*arguments), reference.viterbi(*arguments)
    close(scores, best, tolerance)
    close(ops.path_score(*arguments, paths=paths), best, tolerance)
    ours, theirs = kernels.gradients(arguments, weights), reference.gradients(arguments, weights)
    for actual, expected in zip(ours, theirs, strict=True):
        close(actual, expected, tolerance)


def with_transitions(arguments, transitions):
    return arguments[0], transitions, *arguments[2:]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "shape", [(37, 20, 17), (9, 40, 8), (5, 9, 33), (3, 6, 64), (11, 4, 130)], ids=str
)
@pytest.mark.parametrize(("zeros", "scale"), [(0.0, 2.0), (0.5, 60.0)])
def test_numba_at_awkward_sizes(numba_kernels, reference, shape, kind, zeros, scale):
    arguments = random_chains(*shape, kind, zeros=zeros, scale=scale)
    agree(numba_kernels, reference, arguments)
    close(numba_kernels.kbest(*arguments, k=9)[1], reference.kbest(*arguments, k=9)[1])


@pytest.mark.parametrize(
    ("shape", "kind", "zeros", "scale"),
    [
        ((2, 5, 33), "shared", 0.0, 2.0),
        ((2, 4, 17), "per_sequence", 0.5, 60.0),
        ((2, 3, 70), "per_step", 0.2, 2.0),
        ((1, 3, 130), "shared", 0.0, 2.0),
        ((9, 3, 130), "shared", 0.0, 2.0),
        ((2, 2, 130), "per_sequence", 0.2, 2.0),
    ],
    ids=str,
)
def test_triton_at_awkward_sizes(triton_kernels, reference, shape, kind, zeros, scale):
    agree(triton_kernels, reference, random_chains(*shape, kind, zeros=zeros, scale=scale))


@pytest.mark.parametrize("count", [2, 8])
def test_tiled_steps_recompute_states_far_behind(triton_kernels, reference, monkeypatch, count):
    monkeypatch.setattr("seqprob.ops.chain.cuda.forward.MOST_RESIDENT", 0)
    agree(triton_kernels, reference, random_chains(count, 4, 9, zeros=0.3, scale=60.0))


@pytest.mark.parametrize("kind", KINDS[:2])
def test_the_scan_over_time_equals_the_walk(triton_kernels, reference, monkeypatch, kind):
    monkeypatch.setattr("seqprob.ops.chain.cuda.forward.LEAST_SCANNED", 8)
    arguments = random_chains(1 if kind == "shared" else 2, 10, 3, kind, zeros=0.1, seed=3)
    agree(triton_kernels, reference, arguments)
    tied = [part.round() if part.is_floating_point() else part for part in arguments]
    assert torch.equal(triton_kernels.viterbi(*tied)[0], reference.viterbi(*tied)[0])


@pytest.mark.parametrize("pattern", ["banded", "scattered"])
def test_sparse_transitions(kernels, reference, pattern):
    arguments = random_chains(2, 3, 270, zeros=0.0 if pattern == "banded" else 0.3)
    transitions = banded(270, 2, 5)
    if pattern == "scattered":
        transitions = transitions[torch.randperm(270, generator=torch.Generator().manual_seed(0))]
    agree(kernels, reference, with_transitions(arguments, transitions))


@pytest.mark.parametrize("kind", KINDS)
def test_float64_keeps_its_digits(kernels, reference, kind):
    arguments = random_chains(2, 5, 11, kind, zeros=0.2, dtype=torch.float64)
    agree(kernels, reference, arguments, tolerance=1e-12)


def test_4096_states(numba_kernels, reference):
    arguments = random_chains(1, 2, 4096)
    close(numba_kernels.log_partition(*arguments), reference.log_partition(*arguments))


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_draws_give_the_same_samples(kernels, reference, kind):
    arguments = random_chains(3, 5, 11, kind, zeros=0.3)
    ours, theirs = (
        backend.sample(*arguments, num_samples=3, generator=torch.Generator().manual_seed(1))
        for backend in (kernels, reference)
    )
    assert torch.equal(ours, theirs)


@pytest.mark.parametrize("kind", KINDS)
def test_threads_and_small_pieces_change_nothing(numba_kernels, reference, monkeypatch, kind):
    monkeypatch.setattr(schedule, "thread_count", lambda: 3)
    monkeypatch.setattr(schedule, "_WORK_PER_THREAD", 1)
    monkeypatch.setattr(schedule, "_MOST_CELLS", 900)
    agree(numba_kernels, reference, random_chains(50, 12, 10, kind, zeros=0.1))


def test_views_are_read_as_their_copies_are(kernels):
    emissions, transitions, initial, _, lengths = random_chains(4, 6, 10)
    views = emissions[::2, :, ::2], transitions.T[::2, ::2], initial[::2], None, lengths[::2]
    copies = [part if part is None else part.contiguous() for part in views]
    assert torch.equal(kernels.marginals(*views), kernels.marginals(*copies))


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_too_large_for_the_device_is_split(reference, monkeypatch, kind):
    arguments, weights = random_chains(7, 4, 3, kind), torch.arange(7.0)
    paths, gradients = reference.viterbi(*arguments)[0], reference.gradients(arguments, weights)
    whole, room = reference.module.chart, 2

    def cramped(chains, best):
        if len(chains.lengths) > room:
            raise torch.OutOfMemoryError
        return whole(chains, best)

    monkeypatch.setattr(reference.module, "chart", cramped)
    assert torch.equal(reference.viterbi(*arguments)[0], paths)
    for actual, expected in zip(reference.gradients(arguments, weights), gradients, strict=True):
        close(actual, expected)
    room = 0
    with pytest.raises(torch.OutOfMemoryError):
        reference.viterbi(*arguments)


def test_a_device_without_kernels_gets_the_reference(reference):
    assert dispatch.backend_for("xpu") is reference.module


def test_kernels_leave_subnormal_numbers_switched_on():
    ops.marginals(*random_chains(2, 3, 4))
    assert math.ldexp(1, -1060) / 2 > 0
