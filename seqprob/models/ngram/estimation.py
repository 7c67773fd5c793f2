"""Counts and a smoother to back-off tables."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from seqprob.models.ngram.counts import NGramCounts
from seqprob.models.ngram.excerpts import Excerpts
from seqprob.models.ngram.smoothers import Level, NGrams, Smoother
from seqprob.models.ngram.smoothing import SmoothingProblem
from seqprob.models.ngram.trie_problem import TrieProblem
from seqprob.models.ngram.tuning import Parameters, tune
from seqprob.ops.segments import owners
from seqprob.ops.trie import BackoffTables, Column
from seqprob.runtime import memory
from seqprob.runtime.budget import Budget
from seqprob.runtime.progress import progress
from seqprob.runtime.threads import parallel_map

Estimate = tuple[BackoffTables, list[dict[str, Any]]]


class FallbackWarning(UserWarning):
    """The counts of counts did not allow a smoother's usual estimate, so it used fixed values."""


def estimate(
    counts: NGramCounts,
    smoother: Smoother,
    valid: Excerpts | None,
    min_counts: Sequence[int],
    budget: Budget | None = None,
) -> Estimate:
    """The tables, and the parameters that each order was smoothed with.

    Args:
        counts: What to smooth.
        smoother: How.
        valid: Text for any `Tunable` parameters; by default a part of the counted text.
        min_counts: For each order from 2 up, the least count of a listed n-gram.
        budget: What tuning must stay within.
    """
    problem = TrieProblem(counts, smoother)
    trie = problem.trie
    parameters = choose_parameters(problem, valid, counts.sample, budget)

    log_probs = memory.empty(len(trie), torch.float32, trie.device)
    backoffs = memory.empty(len(trie.first) - 1, torch.float32, trie.device)
    probs = problem.unigrams(parameters[0])
    log_probs[: trie.size] = probs.log()
    with progress("Smoothing", len(trie)) as advance:
        for order, min_count in enumerate(min_counts, 2):
            probs = _fill(
                problem, order, parameters[order - 1], min_count, probs, log_probs, backoffs
            )
            advance(len(problem.smoothed[order - 1]))
    if smoother.penalty is not None:
        backoffs.zero_()
    tables = BackoffTables(trie, Column(log_probs), Column(backoffs))
    check_smoothed(log_probs, backoffs)
    if max(min_counts, default=1) > 1:
        tables = tables.select(_frequent(counts, min_counts))
    return tables, as_plain_data(parameters)


def choose_parameters(
    problem: SmoothingProblem, valid: Excerpts | None, sample: Excerpts, budget: Budget | None
) -> Parameters:
    """What the smoother proposes for each order, tuned on `valid` or else on a counted `sample`."""
    levels, device = problem.levels(), problem.unigram_counts.device
    proposed = parallel_map(problem.smoother.parameters, levels, device)
    _report_fallbacks(levels)
    parameters = tune(problem, proposed, valid, sample, budget)
    if budget is not None:
        budget.tidy()
    return parameters


def as_plain_data(parameters: Parameters) -> list[dict[str, Any]]:
    return [{name: value.tolist() for name, value in level.items()} for level in parameters]


def check_smoothed(*logs: Tensor) -> None:
    if any(len(values) and not values.max() < math.inf for values in logs):
        raise ValueError(
            "smoothing gave NaN or infinity: split() must give finite counts of 0 or more"
        )


def _fill(
    problem: TrieProblem,
    order: int,
    parameters: Mapping[str, Tensor],
    min_count: int,
    lower_probs: Tensor,
    log_probs: Tensor,
    backoffs: Tensor,
) -> Tensor:
    """Write one order into the tables. Returns its probabilities, in float64 for the next."""
    trie, counts = problem.trie, problem.smoothed[order - 1]
    start, lower_start = trie.starts[order - 1], trie.starts[order - 2]
    probs = memory.empty(len(counts) if order < trie.order else 0, torch.float64, trie.device)

    def fill_chunk(contexts: slice) -> None:
        rows, fanouts = trie.successors(contexts)
        own = slice(rows.start - start, rows.stop - start)
        ngrams = NGrams(counts[own].double(), owners(fanouts), len(fanouts), trie.size - 1)
        lower = lower_probs.index_select(0, problem.counts.suffixes[rows] - lower_start)
        listed = problem.counts.counts[rows] >= min_count if min_count > 1 else None
        chunk, weights = problem.conditionals(order, contexts, ngrams, parameters, lower, listed)
        if len(probs):
            probs[own] = chunk
        log_probs[rows], backoffs[contexts] = chunk.log(), weights.log()

    parallel_map(fill_chunk, trie.context_chunks(order), trie.device)
    return probs


def _frequent(counts: NGramCounts, min_counts: Sequence[int]) -> Tensor:
    keep = torch.ones_like(counts.counts, dtype=torch.bool)
    for order, min_count in enumerate(min_counts, 2):
        rows = counts.trie.level(order)
        keep[rows] = counts.counts[rows] >= min_count
    return keep


def _report_fallbacks(levels: Sequence[Level]) -> None:
    failed = [level for level in levels if level.fallback and not level.is_empty]
    if failed:
        orders = ", ".join(str(level.order) for level in failed)
        warnings.warn(
            f"the counts of order {orders} are too few or too even to estimate discounts from, "
            f"as is usual for small, repeated or character text; using {failed[0].fallback}",
            FallbackWarning,
            stacklevel=7,
        )
