"""Expectation-maximisation from one starting point (Rabiner 1989, section III.C)."""

import math
from collections.abc import Callable
from typing import NamedTuple

from seqprob.data import Packed

from .estimation import Estimator, expected_counts
from .parameters import Parameters

_CHECK_EVERY = 5  # iterations between scorings of the held-out text
_PATIENCE = 3  # such scorings without a gain


class Run(NamedTuple):
    parameters: Parameters
    merit: float
    """The held-out log-likelihood per event; without held-out text, the last objective."""
    history: list[float]
    """Per event, the log-likelihood plus the log prior at the start of each iteration."""


def baum_welch(
    parameters: Parameters,
    estimator: Estimator,
    train: Packed,
    valid: Packed | None,
    iterations: int,
    tolerance: float,
    advance: Callable[[float], None],
) -> Run:
    """Iterate until the objective gains less than `tolerance`, or `valid` stops improving."""
    history: list[float] = []
    best, stale = None, 0
    for iteration in range(1, iterations + 1):
        counts, totals = expected_counts(parameters, train)
        if impossible := int((totals == -math.inf).sum()):
            raise ValueError(
                f"{impossible} of the training sentences are impossible under the starting tables"
            )
        history.append((float(totals.sum()) + estimator.log_prior(parameters)) / train.event_count)
        advance(1)
        last = iteration == iterations or (iteration > 1 and history[-1] - history[-2] < tolerance)
        if last or (valid is not None and iteration % _CHECK_EVERY == 0):
            smoothed = estimator.smooth(counts)
            merit = history[-1] if valid is None else _held_out_merit(smoothed, valid)
            stale += 1
            if best is None or merit > best.merit:
                best, stale = Run(smoothed, merit, history), 0
            if last or stale == _PATIENCE:
                break
        parameters = estimator.maximize(counts)
    advance(iterations - len(history))
    return best or Run(parameters, -math.inf, history)


def _held_out_merit(parameters: Parameters, valid: Packed) -> float:
    """Impossible events, which only an unsmoothed model has, would hide every difference."""
    events = parameters.event_log_probs(valid, parameters.transitions[-1])
    return float(events.double().nan_to_num(neginf=0).mean())
