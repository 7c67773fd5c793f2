"""Expectation-maximisation from one starting point (Rabiner 1989, section III.C).

Under `distributed()`, each rank counts a share of the sentences and all make the same update.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch

from seqprob.data import Packed
from seqprob.models.hmm.estimation import Estimator, expected_counts
from seqprob.models.hmm.parameters import Parameters
from seqprob.runtime import ranks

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
    sizes = [(len(text), text.event_count) for text in (train, valid) if text is not None]
    ranks.require_same((sizes, parameters.emissions.shape))
    parameters = Parameters(*map(ranks.from_first, parameters))
    own_train, own_valid = _own_share(train), None if valid is None else _own_share(valid)
    for iteration in range(1, iterations + 1):
        counts, objective = _expectation(parameters, estimator, own_train)
        history.append(objective / train.event_count)
        advance(1)
        last = iteration == iterations or (iteration > 1 and history[-1] - history[-2] < tolerance)
        if last or (valid is not None and iteration % _CHECK_EVERY == 0):
            smoothed = estimator.smooth(counts)
            merit = history[-1] if own_valid is None else _held_out_merit(smoothed, own_valid)
            stale += 1
            if best is None or merit > best.merit:
                best, stale = Run(smoothed, merit, history), 0
            if last or stale == _PATIENCE:
                break
        parameters = estimator.maximize(counts)
    advance(iterations - len(history))
    return best or Run(parameters, -math.inf, history)


def _own_share(sentences: Packed) -> Packed:
    """Sentences are dealt by length, so that the ranks finish an iteration together."""
    if ranks.world_size() == 1:
        return sentences
    longest_first = sentences.lengths.argsort(descending=True, stable=True)
    return sentences.select(longest_first[ranks.rank() :: ranks.world_size()].sort().values)


def _expectation(
    parameters: Parameters, estimator: Estimator, own: Packed
) -> tuple[Parameters, float]:
    """The expected counts and the objective over all ranks, which so agree on when to stop."""
    if len(own.ids):
        counts, totals = expected_counts(parameters, own)
    else:
        counts = Parameters(*(torch.zeros_like(table, dtype=torch.float64) for table in parameters))
        totals = counts.transitions.new_zeros(0)
    prior = estimator.log_prior(parameters) if ranks.is_first() else 0
    sums = torch.stack([totals.sum() + prior, (totals == -math.inf).sum()])
    objective, impossible = ranks.add_up(sums).tolist()
    if impossible:
        raise ValueError(
            f"{impossible:.0f} of the training sentences are impossible under the starting tables"
        )
    return Parameters(*map(ranks.add_up, counts)), objective


def _held_out_merit(parameters: Parameters, own: Packed) -> float:
    """Impossible events, which only an unsmoothed model has, would hide every difference."""
    sums = own.offsets.new_tensor([0, own.event_count], dtype=torch.float64)
    if len(own):
        events = parameters.event_log_probs(own, parameters.transitions[-1])
        sums[0] = events.double().nan_to_num(neginf=0).sum()
    total, count = ranks.add_up(sums).tolist()
    return total / count
