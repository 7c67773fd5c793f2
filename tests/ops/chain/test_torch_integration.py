"""The operations under autograd, torch.compile, autocast and CUDA graphs."""

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx

from seqprob import ops
from seqprob.ops.chain import library
from seqprob.ops.chain.arguments import check_chains
from tests.ops.chain.cases import KINDS, close, random_chains, with_gradients


def on(device, arguments):
    return with_gradients(part.nan_to_num().to(device) for part in arguments)


def crf_loss(emissions, transitions, initial, final, lengths):
    arguments = emissions, transitions, initial, final, lengths
    paths = ops.viterbi(*arguments).paths
    return -ops.log_likelihood(*arguments, paths=paths).sum()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("function", [ops.log_partition, ops.marginals, ops.entropy, crf_loss])
def test_gradients_match_finite_differences(device, function, kind):
    arguments = on(device, random_chains(3, 4, 3, kind, dtype=torch.float64))
    assert gradcheck(function, arguments, fast_mode=True, nondet_tol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_second_derivatives_with_forbidden_arcs_and_nan_padding(kind):
    arguments = with_gradients(random_chains(3, 4, 3, kind, zeros=0.1, dtype=torch.float64))
    assert gradgradcheck(crf_loss, arguments, fast_mode=True)
    gradients = torch.autograd.grad(ops.entropy(*arguments).sum(), arguments[:4])
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_opcheck(device):
    chains = on(device, check_chains(*random_chains(3, 4, 3)))
    plain, ones = [part.detach() for part in chains], torch.ones(3, device=device)
    torch.library.opcheck(library.log_partition.registered, chains)
    torch.library.opcheck(library.expected_counts.registered, (*chains, ones, True))
    torch.library.opcheck(
        library.path_score.registered, (*chains, ones.long().expand(4, 1, 3).permute(2, 1, 0))
    )
    torch.library.opcheck(library.viterbi.registered, plain)
    torch.library.opcheck(library.kbest.registered, (*plain, 2))
    torch.library.opcheck(library.sample.registered, (*plain, torch.rand(3, 2, 4, device=device)))


def test_a_loss_compiles_to_one_graph_for_any_shape(device):
    def loss(*arguments):
        return crf_loss(*arguments) + ops.entropy(*arguments).sum()

    compiled = torch.compile(loss, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape in [(3, 6, 4), (5, 7, 4)]:
        arguments = on(device, random_chains(*shape))
        ours, theirs = (torch.autograd.grad(f(*arguments), arguments[:4]) for f in (compiled, loss))
        for actual, expected in zip(ours, theirs, strict=True):
            close(actual, expected)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_torch_func_gives_each_sequence_its_own_gradient():
    emissions, transitions = torch.randn(3, 5, 4), torch.randn(4, 4)
    of_one = torch.func.grad(lambda arcs, own: ops.log_partition(own[None], arcs).sum())
    each = transitions.repeat(3, 1, 1).requires_grad_()
    (expected,) = torch.autograd.grad(ops.log_partition(emissions, each).sum(), each)
    close(torch.func.vmap(of_one, (None, 0))(transitions, emissions), expected)


def test_a_trace_holds_the_operator_and_not_its_result():
    emissions, transitions = torch.randn(3, 5, 4), torch.randn(4, 4)
    traced = make_fx(lambda *scores: ops.log_partition(*scores))(emissions, transitions)
    close(traced(-emissions, transitions), ops.log_partition(-emissions, transitions))


def test_the_likelihoods_of_all_paths_sum_to_one_or_else_to_nothing():
    emissions, transitions = torch.randn(2, 3, 2), torch.randn(2, 2)
    emissions[1, 1] = -torch.inf
    paths = torch.cartesian_prod(*[torch.arange(2)] * 3).expand(2, -1, -1)
    log_probs = ops.log_likelihood(emissions, transitions, paths=paths)
    close(log_probs.exp().sum(1), torch.tensor([1.0, 0]))
    close(ops.log_likelihood(emissions, transitions, paths=paths[:, 5]), log_probs[:, 5])


def test_the_operators_clamp_lengths_that_the_host_did_not_check():
    chains = check_chains(*random_chains(2, 4, 3)[:4], None)
    totals = library.log_partition(*chains._replace(lengths=torch.tensor([10**9, -5])))
    assert totals.tolist() == [library.log_partition(*chains)[0], 0]


def test_autocast_leaves_the_recursion_in_float32(device):
    emissions, transitions, *rest = on(device, random_chains(2, 50, 4))
    with torch.autocast(device.type, torch.bfloat16):
        rounded = emissions @ torch.eye(4, device=device)
        loss = crf_loss(rounded, transitions, *rest)
    loss.backward()
    assert (rounded.dtype, loss.dtype) == (torch.bfloat16, torch.float32)
    close(loss.detach(), crf_loss(rounded.float(), transitions, *rest).detach())
    close(emissions.grad.sum(2), torch.zeros(2, 50), 0.02)


def test_backward_builds_no_tensor_of_every_arc_at_every_step():
    arguments = with_gradients(random_chains(8, 50, 40))
    with torch.profiler.profile(profile_memory=True) as profile:
        ops.log_partition(*arguments).sum().backward()
    assert max(event.cpu_memory_usage for event in profile.events()) <= 2 * arguments[0].nbytes


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("states", [17, 200])
def test_a_loss_and_its_gradient_replay_in_a_cuda_graph(states):
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        arguments = on("cuda", random_chains(9, 6, states))
        torch.autograd.grad(crf_loss(*arguments), arguments[:4])
    with torch.cuda.graph(graph, stream=stream):
        captured = torch.autograd.grad(crf_loss(*arguments), arguments[:4])
    for old, new in zip(arguments, on("cuda", random_chains(9, 6, states, seed=1)), strict=True):
        old.detach().copy_(new.detach())
    graph.replay()
    expected = torch.autograd.grad(crf_loss(*arguments), arguments[:4])
    for actual, wanted in zip(captured, expected, strict=True):
        close(actual, wanted)
