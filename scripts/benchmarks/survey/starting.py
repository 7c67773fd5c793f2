"""Whole processes with next to nothing to do."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import seqprob as sp

from ..harness import Row, Setup, seconds

_OPEN = """
import sys, time, torch
began = time.perf_counter()
import seqprob
seqprob.load(sys.argv[1])
print(time.perf_counter() - began)
"""


def _python(*arguments: object) -> str:
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True)


def rows(setup: Setup) -> Iterator[Row]:
    command, path = partial(_python, "-m", "seqprob"), setup.scratch / "lm.safetensors"
    yield Row("seqprob --help", seconds(partial(command, "--help")))
    sp.NGramLM(5).fit_to_file(path, setup.corpus("brown", "valid"))
    ours = seconds(partial(command, "eval", path, setup.corpus("brown", "test")))
    theirs = seconds(partial(_python, "-c", "import torch"))
    yield Row("seqprob eval, a 5-gram of 58,000 words, on as many", ours, "import torch", theirs)
    sp.NGramLM(5).fit_to_file(path, setup.corpus("mixed", "train"))
    opening = min(float(_python("-c", _OPEN, path)) for _ in range(3))
    yield Row("import seqprob and open the mixed 5-gram, after torch", opening)
