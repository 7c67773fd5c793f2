"""The public lattice operations. None has gradients.

All take a `Lattice` of B sentences and N tokens, its `Transitions`, and `check`. Turn that off
only for arguments that have passed their own `check` methods: the kernels index without looking.

An impossible sentence has the score `-inf`, a path of -1 and zero marginals. Exact ties go to the
earlier candidate, from the last token backward. Scores are float64 on all devices but MPS.
"""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import Tensor

from seqprob.ops.lattice.structures import Candidates, Lattice, Transitions
from seqprob.runtime.checks import check_integer


class Paths(NamedTuple):
    states: Tensor
    """`[N]` or `[k, N]`, int32."""
    scores: Tensor
    """`[B]` or `[B, k]`, not normalised."""


@cache
def _backend(device_type: str) -> Any:
    tuned = device_type == "cpu" or (device_type == "cuda" and find_spec("triton") is not None)
    return import_module(f"seqprob.ops.lattice.{device_type if tuned else 'reference'}")


def _run(name: str, lattice: Lattice, transitions: Transitions, check: bool, *more: int) -> Any:
    if check:
        transitions.check()
        lattice.check(len(transitions.starts))
        tensors = [*lattice.candidates, *lattice[1:4], *transitions]
        if len({tensor.device for tensor in tensors}) > 1:
            raise ValueError("the lattice and the transitions must be on one device")
        tensors = [tensor.detach().contiguous() for tensor in tensors]
        lattice = Lattice(Candidates(*tensors[:3]), *tensors[3:6], lattice.closing)  # type: ignore[call-arg,arg-type]
        transitions = Transitions(*tensors[6:])
    with torch.cuda.device_of(lattice.rows):  # Triton launches on the current device
        return getattr(_backend(lattice.rows.device.type), name)(lattice, transitions, *more)


def viterbi(lattice: Lattice, transitions: Transitions, *, check: bool = True) -> Paths:
    """Each sentence's best path: states `[N]` and scores `[B]`."""
    return Paths(*_run("viterbi", lattice, transitions, check))


def kbest(lattice: Lattice, transitions: Transitions, k: int = 5, *, check: bool = True) -> Paths:
    """The k best paths, best first: states `[k, N]` and scores `[B, k]`.

    Where a sentence has fewer than k possible paths, the rest are -1 and score `-inf`.
    """
    check_integer("k", k, 1)
    return Paths(*_run("kbest", lattice, transitions, check, int(k)))


def forward(lattice: Lattice, transitions: Transitions, *, check: bool = True) -> Tensor:
    """`[N + B]`: what each token, and then each closing, adds to the log of the sum over paths.

    A sentence's entries add up to its log-partition. For an HMM, they are log P(token | the tokens
    before it). From the first impossible token on, they are `-inf`.
    """
    return _run("forward", lattice, transitions, check)


def marginals(lattice: Lattice, transitions: Transitions, *, check: bool = True) -> Candidates:
    """One list for each token, with P(state | sentence) in place of its candidates' scores."""
    probabilities = _run("marginals", lattice, transitions, check)
    return lattice.candidates.select(lattice.rows)._replace(scores=probabilities)
