"""`seqprob compare` as a whole process, and how often its intervals cover the truth."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

import seqprob as sp
from seqprob.evaluation.bootstrap import Bootstrap, Units, resampling_units
from seqprob.evaluation.scoring import event_scores
from seqprob.ops.segments import offsets_of, ranges

from .harness import Row, Setup

_TRIALS = 2000
_DOCUMENT_SENTENCES = 115  # Brown's average


def _command_seconds(setup: Setup, *arguments: str | Path) -> float:
    command = [sys.executable, "-m", "seqprob", "compare", f"--device={setup.device}", *arguments]
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def coverage(setup: Setup) -> Iterator[Row]:
    """Test texts of 25 passages, drawn from a half of Brown whose perplexity is then known."""
    train, rest = sp.Corpus.read(setup.corpus("brown", "train")).split(0.5)
    model = sp.NGramLM(3).fit(train)
    text = model.vocabulary.encode(rest)
    whole = len(text) // _DOCUMENT_SENTENCES * _DOCUMENT_SENTENCES
    costs, sizes = -text.sum_events(event_scores(model, text))[:whole], text.lengths[:whole] + 1
    truth, draw = float(costs.sum() / sizes.sum()), np.random.default_rng(0)
    lengths = torch.full((25,), _DOCUMENT_SENTENCES)
    edges = offsets_of(lengths)
    covered = dict.fromkeys(["documents", "blocks, with no documents marked", "sentences"], 0)
    for trial in range(_TRIALS):
        starts = draw.integers(whole // _DOCUMENT_SENTENCES, size=25) * _DOCUMENT_SENTENCES
        chosen = ranges(torch.from_numpy(starts), lengths)
        events = offsets_of(sizes[chosen])
        choices = (
            resampling_units(events, edges),
            resampling_units(events, edges[[0, -1]]),
            Units(torch.arange(len(events)), "blocks"),
        )
        for name, units in zip(covered, choices, strict=True):
            resamples = 999 if units.size < 100 else 19  # enough to see them fail
            bootstrap = Bootstrap(units.totals(sizes[chosen]), resamples, seed=trial)
            estimate = bootstrap.interval(units.totals(costs[chosen]))
            covered[name] += estimate.low <= truth <= estimate.high
    for name, count in covered.items():
        yield Row(f"95% intervals that cover, resampling {name}", 100 * count / _TRIALS, unit="%")


def rows(setup: Setup) -> Iterator[Row]:
    yield from coverage(setup)
    brown = [f"--{split}={setup.corpus('brown', split)}" for split in ("train", "valid", "test")]
    job = "13 smoothers at orders 1 to 5, Brown"
    yield Row(job, _command_seconds(setup, "smoothers", *brown))
    for how in ("with the report and the saved fits", "again, reusing the fits"):
        took = _command_seconds(setup, "smoothers", *brown, "--output", setup.scratch)
        yield Row(f"{job}, {how}", took)
    yield Row("the four families on the built-in corpus", _command_seconds(setup))
