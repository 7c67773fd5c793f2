"""Time every function and command on one thread, and print each one's worst text, worst first."""

import argparse
import gc
import logging
import math
import re
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import torch

from seqprob.runtime.startup import kernel_pays

from ..harness import CORPORA, Setup
from .inputs import TEXTS, Inputs
from .jobs import JOBS, PLAIN
from .measuring import TINY, Limits, Result, survey

_HEADER = (
    "Job | Text | Tiny, ms | Words | us a word | Times plain | Time grows | Peak, MB | Peak grows"
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.survey", description=__doc__)
    parser.add_argument("jobs", nargs="?", default="", help="a regular expression; default: all")
    parser.add_argument("--texts", nargs="+", choices=TEXTS, default=list(TEXTS))
    parser.add_argument(
        "--patience", type=float, default=0.1, help="seconds; more for larger texts"
    )
    parser.add_argument("--words", type=int, default=10**7, help="the largest text")
    parser.add_argument("--corpora", type=Path, default=CORPORA)
    parser.add_argument("--keep", type=Path, help="a folder for texts and models, to use again")
    args = parser.parse_args()
    if not (jobs := [job for job in JOBS if job != PLAIN and re.search(args.jobs, job)]):
        parser.error(f"no job matches; there are: {'; '.join(JOBS)}")

    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    kernel_pays(math.inf)
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as scratch:
        setup = Setup(args.corpora, torch.device("cpu"), args.keep or Path(scratch))
        setup.scratch.mkdir(exist_ok=True)
        rows = _rows(setup, jobs, args.texts, Limits(args.words, args.patience))
    print(f"| {_HEADER} |\n{'|---' * 9}|")
    print(*(row for _, row in sorted(rows, reverse=True)), sep="\n")


def _rows(
    setup: Setup, jobs: list[str], texts: list[str], limits: Limits
) -> list[tuple[float, str]]:
    reading = survey(setup, PLAIN, "brown", Limits(10**5, 1)).costs[-1]
    plain = reading.seconds / reading.words
    rows = []
    for job in jobs:
        with suppress(Exception):  # loads its modules and kernels once; the child reports errors
            JOBS[job](Inputs(setup, "brown", 100 * TINY))()
        gc.freeze()
        own = []
        for text in texts:
            result = survey(setup, job, text, limits)
            if result.costs or result.failure:
                own.append(_row(result, plain))
                print(own[-1][1], file=sys.stderr, flush=True)
        rows += sorted(own)[-1:]
    return rows


def _row(result: Result, plain: float) -> tuple[float, str]:
    """The distance from `plain` seconds a word, and the printed row."""
    start = f"| {result.job} | {result.text} |"
    if result.failure:
        words = TINY * 10 ** len(result.costs)
        return math.inf, f"{start} | {words:,} | {result.failure[:100]} | | | | |"
    tiny, small, large = result.costs[0], *result.costs[-2:]
    each = max(large.seconds - tiny.seconds, 0) / large.words
    return each / plain, (
        f"{start} {tiny.seconds * 1e3:.1f} | {large.words:,} | {each * 1e6:.3g} | "
        f"{each / plain:.1f} | {large.seconds / small.seconds:.1f} | "
        f"{large.megabytes:.0f} | {large.megabytes / max(small.megabytes, 1):.1f} |"
    )


if __name__ == "__main__":
    main()
