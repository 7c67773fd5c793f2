"""The Triton kernels compile for an H100, with the arguments that their launchers really give."""

import torch

from seqprob.ops.chain.problem import Chains
from tests.ops.chain.cases import banded, random_chains
from tests.ops.triton_compile import compile_for_sm90

_POINTERS = {
    torch.float32: "*fp32",
    torch.float64: "*fp64",
    torch.int32: "*i32",
    torch.int64: "*i64",
}
_SHARED_MEMORY = 48 * 1024  # what any CUDA device gives a program


def record_launches(monkeypatch):
    """Make every kernel note its launch as a job to compile, and not run."""
    from seqprob.ops.chain.cuda import counts, given_paths, paths, tiled, walk

    jobs = {}

    def recorder(kernel):
        def run(*arguments, grid, warmup, num_warps=4, **named):
            values = dict(zip(kernel.arg_names, arguments, strict=False)) | named
            constants = {name: value for name, value in values.items() if name.isupper()}
            types = {
                name: _POINTERS.get(getattr(v, "dtype", None), "i32") for name, v in values.items()
            }
            name = f"{kernel.fn.__module__}:{kernel.fn.__name__}"
            job = name, types, constants, {"num_warps": num_warps}
            jobs[repr(job)] = job

        return run

    kernels = walk.walk_resident, walk.walk_exact, walk.finish, tiled.tiled_step, paths.trace
    for kernel in (*kernels, counts.count_states, counts.count_arcs, given_paths.visit_paths):
        monkeypatch.setattr(kernel, "run", recorder(kernel))
    return jobs


def test_every_regime_compiles(triton_kernels, monkeypatch):
    jobs = record_launches(monkeypatch)
    few, many = random_chains(1, 1100, 17), random_chains(9, 2, 300)
    for arguments in (few, many):
        triton_kernels.viterbi(*arguments)
        triton_kernels.gradients(arguments, torch.ones(len(arguments[0])))
    triton_kernels.log_partition(many[0], banded(300, 2, 2))
    triton_kernels.sample(*few)
    triton_kernels.gradients(few, torch.ones(1), "path_score", paths=torch.zeros(1, 1100).long())
    triton_kernels.entropy(*random_chains(2, 3, 17, "per_step"))
    assert len({job[0] for job in jobs.values()}) == 8
    assert max(compile_for_sm90(list(jobs.values()))) <= _SHARED_MEMORY


def test_very_many_states_ask_for_no_more_threads_than_a_program_has(triton_kernels, monkeypatch):
    jobs, emissions = record_launches(monkeypatch), torch.zeros(1, 2, 20_000)
    chart, weights = emissions.double(), torch.ones(1)
    chains = Chains(emissions, None, None, None, torch.tensor([2]))
    triton_kernels.module.state_posteriors(chains, chart, chart, weights.double(), weights)
    assert [options["num_warps"] for *_, options in jobs.values()] == [32]
