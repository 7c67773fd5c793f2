"""`seqprob.ops` on the CPU, through the public functions, beside hmmlearn and pytorch-crf."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from seqprob import ops

from .harness import Row, Setup, seconds, threads

# (B, T, S); a negative T stands for very uneven lengths up to -T.
BATCHES = [
    (4096, 32, 17),
    (2048, 32, 48),
    (128, 64, 256),
    (8192, 32, 3),
    (1000, 50, 33),
    (100, 100, 130),
    (8, 16, 1440),
    (512, -1000, 33),
    (1, 2000, 64),
    (1, 100, 1440),
]
CRF_BATCHES = [(32, 32, 17), (256, 64, 17), (64, 128, 48), (32, 64, 256)]


def problem(count: int, steps: int, states: int, device: object = "cpu") -> list[Tensor]:
    """Emissions, transitions and initial scores, as normalised log-probabilities."""
    torch.manual_seed(0)
    shapes = (count, steps, states), (states, states), (states,)
    return [torch.randn(shape).mul(2).log_softmax(-1).to(str(device)) for shape in shapes]


def against_core(count: int, steps: int, states: int) -> tuple[Row, Row]:
    """hmmlearn's C++ functions get float64 arrays, already exponentiated where they want that."""
    from hmmlearn import _hmmc

    emissions, transitions, initial = problem(count, abs(steps), states)
    lengths = (torch.rand(count) ** 8 * -steps).long() + 1 if steps < 0 else None
    sizes = [steps] * count if lengths is None else lengths.tolist()
    logs = [row[:size].double().numpy() for row, size in zip(emissions, sizes, strict=True)]
    model = initial.double().exp().numpy(), transitions.double().exp().numpy()

    def row(name: str, ours: Callable[..., object], core: Callable[..., object], data: list) -> Row:
        shape = f"{count} x {steps if steps > 0 else f'1..{-steps}'} x {states}"
        mine = seconds(lambda: ours(emissions, transitions, initial, lengths=lengths), 0.2)
        theirs = seconds(lambda: [core(*model, sequence) for sequence in data], 0.2)
        return Row(f"{name}, {shape}", mine, "hmmlearn core", theirs)

    return (
        row("Viterbi", ops.viterbi, _hmmc.viterbi, logs),
        row("forward", ops.log_partition, _hmmc.forward_scaling, [np.exp(x) for x in logs]),
    )


def against_public_call(steps: int, states: int) -> Iterator[Row]:
    """Both sides start from symbols, so ours includes looking up the emissions."""
    from hmmlearn.hmm import CategoricalHMM

    table, transitions, initial = (
        problem(states, 1, 50)[0][:, 0].T.contiguous(),
        *problem(1, 1, states)[1:],
    )
    peer = CategoricalHMM(states, n_features=50, implementation="scaling")
    peer.startprob_, peer.transmat_, peer.emissionprob_ = (
        part.double().softmax(-1).numpy() for part in (initial, transitions, table.T)
    )
    symbols = torch.randint(50, (steps,))

    def ours(function: Callable[..., object]) -> object:
        return function(table.index_select(0, symbols)[None], transitions, initial)

    jobs = ("Viterbi", ops.viterbi, peer.decode), ("forward", ops.log_partition, peer.score)
    for name, function, method in jobs:
        mine, theirs = (
            seconds(f, 0.2)
            for f in (partial(ours, function), partial(method, symbols.numpy()[:, None]))
        )
        yield Row(f"{name}, 1 x {steps:,} x {states}", mine, "hmmlearn", theirs)


def crf_loss(count: int, steps: int, states: int, device: torch.device) -> Row:
    from torchcrf import CRF

    emissions = problem(count, steps, states, device)[0].requires_grad_()
    crf, tags = (
        CRF(states, batch_first=True).to(device),
        torch.randint(states, (count, steps)).to(device),
    )
    lengths = torch.randint(steps // 2, steps + 1, (count,)).to(device)
    mask = torch.arange(steps, device=device) < lengths[:, None]
    leaves = emissions, crf.transitions, crf.start_transitions, crf.end_transitions

    def ours() -> object:
        return torch.autograd.grad(-ops.log_likelihood(*leaves, lengths, paths=tags).sum(), leaves)

    theirs = seconds(lambda: torch.autograd.grad(-crf(emissions, tags, mask), leaves))
    job = f"CRF loss and backward, {count} x {steps} x {states}, {device.type}"
    return Row(job, seconds(ours), "pytorch-crf", theirs)


def geometric_mean(job: str, rows: list[Row]) -> Row:
    mine, theirs = zip(*[(row.ours, row.theirs or 0) for row in rows], strict=True)
    return Row(job, statistics.geometric_mean(mine), "the same", statistics.geometric_mean(theirs))


def rows(setup: Setup) -> Iterator[Row]:
    with threads(1):
        pairs = []
        for shape in BATCHES:
            pairs.append(against_core(*shape))
            yield from pairs[-1]
        for name, column in zip(("Viterbi", "forward"), zip(*pairs, strict=True), strict=True):
            yield geometric_mean(f"{name}, geometric mean", list(column))
        for steps, states in [(20, 17), (10**6, 3), (10**6, 17)]:
            yield from against_public_call(steps, states)
