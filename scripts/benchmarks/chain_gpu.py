"""`seqprob.ops` on a GPU, beside the fastest installed peer and beside the card's limit."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from seqprob import ops

from .chain import CRF_BATCHES, crf_loss, geometric_mean, problem
from .harness import Row, Setup, seconds

Jobs = dict[str, Callable[[], object]]

SHAPES = [
    (32, 32, 17),
    (4096, 32, 17),
    (4096, 32, 48),
    (65536, 32, 48),
    (512, 512, 64),
    (512, 128, 128),
    (256, 128, 512),
    (64, 128, 1024),
    (1, 20000, 16),
    (65536, 32, 3),
    (1000, 50, 33),
    (100, 100, 130),
    (1, 500, 1440),
]


def graphed_loop(emissions: Tensor, transitions: Tensor, initial: Tensor) -> Jobs:
    def forward() -> Tensor:
        scores = initial + emissions[:, 0]
        for emission in emissions.unbind(1)[1:]:
            scores = (scores[:, :, None] + transitions).logsumexp(1) + emission
        return scores.logsumexp(1)

    def viterbi() -> Tensor:
        scores, pointers = initial + emissions[:, 0], []
        for emission in emissions.unbind(1)[1:]:
            best, sources = (scores[:, :, None] + transitions).max(1)
            scores = best + emission
            pointers.append(sources)
        path = [scores.argmax(1, keepdim=True)]
        for sources in reversed(pointers):
            path.append(sources.gather(1, path[-1]))
        return torch.cat(path[::-1], 1)

    def captured(run: Callable[[], Tensor]) -> Callable[[], None]:
        run()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            run()
        return graph.replay

    return {"Viterbi": captured(viterbi), "forward": captured(forward)}


def dynamax(emissions: Tensor, transitions: Tensor, initial: Tensor) -> Jobs:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    from dynamax.hidden_markov_model import hmm_filter, hmm_posterior_mode

    tensors = initial.exp(), transitions.exp(), emissions
    arrays = [jax.numpy.asarray(tensor.cpu().numpy()) for tensor in tensors]

    def job(function: Callable[..., object]) -> Callable[[], object]:
        batched = jax.jit(jax.vmap(function, (None, None, 0)))
        return lambda: batched(*arrays).block_until_ready()

    return {
        "Viterbi": job(hmm_posterior_mode),
        "forward": job(lambda *model: hmm_filter(*model).marginal_loglik),
    }


def torbi(emissions: Tensor, transitions: Tensor, initial: Tensor) -> Jobs:
    from torbi import decode

    lengths = emissions.new_full(emissions.shape[:1], emissions.shape[1], dtype=torch.int32)
    return {"Viterbi": partial(decode, emissions, lengths, transitions, initial)}


def card_limit(emissions: Tensor) -> float:
    """The longer of reading the emissions and of S * S float32 multiply-adds a token, as timed."""
    square = emissions.new_ones(4096, 4096)
    multiply_add = seconds(lambda: square @ square, 0.05) / 4096**3
    byte = seconds(square.clone, 0.05) / (2 * square.nbytes)
    return max(emissions.nbytes * byte, emissions.numel() * emissions.shape[2] * multiply_add)


def rows(setup: Setup) -> Iterator[Row]:
    if setup.device.type != "cuda":
        print("skipped chain_gpu: it needs a CUDA device", file=sys.stderr)
        return
    ours = {"Viterbi": ops.viterbi, "forward": ops.log_partition}
    compared: dict[str, list[Row]] = {job: [] for job in ours}
    for shape in SHAPES:
        arguments, size = problem(*shape, setup.device), " x ".join(map(str, shape))
        times: dict[str, dict[str, float]] = {job: {} for job in ours}
        for peer in (graphed_loop, dynamax, torbi):
            try:
                for job, run in peer(*arguments).items():
                    times[job][peer.__name__] = seconds(run, 0.2)
            except (ImportError, RuntimeError) as error:
                print(f"skipped {peer.__name__} at {size}: {error}", file=sys.stderr)
        for job, function in ours.items():
            mine = seconds(partial(function, *arguments), 0.2)
            if times[job]:
                theirs, name = min((time, name) for name, time in times[job].items())
                compared[job].append(Row(f"{job}, {size}", mine, name, theirs))
                yield compared[job][-1]
            yield Row(f"{job}, {size}", mine, "the card's limit", card_limit(arguments[0]))
    for job, column in compared.items():
        yield geometric_mean(f"{job}, geometric mean", column)
    for shape in CRF_BATCHES:
        yield crf_loss(*shape, setup.device)
