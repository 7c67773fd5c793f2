"""CRF training beside pytorch-crf, and how the CPU kernels scale with threads and with arcs."""

import math
from collections.abc import Iterator
from functools import partial

import torch

from seqprob import ops

from .chain import CRF_BATCHES, crf_loss, problem
from .harness import Row, Setup, seconds, threads

JOBS = {"Viterbi": ops.viterbi, "forward": ops.log_partition, "marginals": ops.marginals}


def rows(setup: Setup) -> Iterator[Row]:
    for shape in [(16384, 32, 17), (8192, 32, 48), (256, 64, 256)]:
        arguments = problem(*shape)
        for name, function in JOBS.items():
            times = []
            for count in (2, 1):
                with threads(count):
                    times.append(seconds(partial(function, *arguments)))
            job = f"{name}, {' x '.join(map(str, shape))}, two threads"
            yield Row(job, times[0], "one thread", times[1])

    with threads(1):
        emissions, dense, _ = problem(16, 200, 1440)
        jumps = torch.arange(1440) - torch.arange(1440)[:, None]
        patterns = {"band of 25": jumps.abs() <= 12, "1% of arcs": torch.rand(1440, 1440) < 0.01}
        for name, function in JOBS.items():
            full = seconds(partial(function, emissions, dense))
            for pattern, allowed in patterns.items():
                sparse = seconds(partial(function, emissions, dense.where(allowed, -math.inf)))
                yield Row(f"{name}, 16 x 200 x 1440, {pattern}", sparse, "all arcs", full)

    for shape in CRF_BATCHES:
        yield crf_loss(*shape, torch.device("cpu"))
