import pytest

from tests.ops.triton_compile import compile_for_sm90


def test_the_kernel_compiles_in_every_mode():
    pytest.importorskip("triton")
    types = {
        "*i64": "first offsets chart_starts places",
        "*i32": "states rows openings starts slots columns contexts",
        "*fp32": "scores pair_scores table",
        "*fp64": "chart totals",
        "i32": "closing",
    }
    signature = {name: kind for kind, names in types.items() for name in names.split()}
    kernel = "seqprob.ops.lattice.cuda:lattice_kernel"
    jobs = [
        (kernel, signature | {"out": out}, {"MODE": mode, "LANES": 32}, {"num_warps": 1})
        for mode, out in enumerate(["*i32", "*fp64", "*fp32"])
    ]
    assert max(compile_for_sm90(jobs)) < 1024
