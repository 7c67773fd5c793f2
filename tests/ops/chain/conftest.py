from contextlib import contextmanager
from importlib import import_module
from unittest import mock

import numpy as np
import pytest
import torch

from seqprob import ops
from seqprob.ops.chain import dispatch

_MODULES = {"reference": "reference", "numba": "cpu.backend", "triton": "cuda.backend"}


class Backend:
    """`seqprob.ops` on one back end. It takes and returns CPU tensors, wherever it runs."""

    def __init__(self, name):
        if name == "triton":
            pytest.importorskip("triton")
        self.name, self.module = name, import_module(f"seqprob.ops.chain.{_MODULES[name]}")
        self.device = "cuda" if name == "triton" and torch.cuda.is_available() else "cpu"

    @contextmanager
    def chosen(self):
        # Triton's interpreter computes with NumPy, which warns of log 0.
        forced = mock.patch.object(dispatch, "backend_for", return_value=self.module)
        with forced, np.errstate(all="ignore"):
            yield

    def __getattr__(self, name):
        def call(*arguments, **options):
            moved = [part if part is None else part.to(self.device) for part in arguments]
            with self.chosen():
                result = getattr(ops, name)(*moved, **options)
            return result.cpu() if torch.is_tensor(result) else [part.cpu() for part in result]

        return call

    def gradients(self, arguments, weights, function="log_partition", **options):
        """Those of `(function * weights).sum()`, for the four tensors of scores."""
        leaves = [part.clone().requires_grad_() for part in arguments[:4]]
        with self.chosen():
            values = getattr(self, function)(*leaves, arguments[4], **options)
            return torch.autograd.grad(values, leaves, weights)


@pytest.fixture(params=list(_MODULES))
def backend(request):
    return Backend(request.param)


@pytest.fixture(params=["numba", "triton"])
def kernels(request):
    return Backend(request.param)


@pytest.fixture
def numba_kernels():
    return Backend("numba")


@pytest.fixture
def triton_kernels():
    return Backend("triton")


@pytest.fixture
def reference():
    return Backend("reference")
