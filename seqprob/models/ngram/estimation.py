"""Counts and a smoother to back-off tables."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from seqprob.data import Packed
from seqprob.models.ngram.counts import NGramCounts
from seqprob.models.ngram.smoothers import Level, NGrams, Smoother
from seqprob.models.ngram.smoothing import SmoothingProblem
from seqprob.models.ngram.tuning import tune
from seqprob.ops.segments import owners
from seqprob.ops.trie import BackoffTables, Column
from seqprob.runtime import memory
from seqprob.runtime.progress import progress
from seqprob.runtime.threads import parallel_map


class FallbackWarning(UserWarning):
    """The counts of counts did not allow a smoother's usual estimate, so it used fixed values."""


def estimate(
    counts: NGramCounts, smoother: Smoother, valid: Packed | None, min_counts: Sequence[int]
) -> tuple[BackoffTables, list[dict[str, Any]]]:
    """The tables, and the parameters that each order was smoothed with.

    Args:
        counts: What to smooth.
        smoother: How.
        valid: Text for any `Tunable` parameters; by default a part of the counted text.
        min_counts: For each order from 2 up, the least count of a listed n-gram.
    """
    problem = SmoothingProblem(counts, smoother)
    trie = problem.trie
    proposed = parallel_map(smoother.parameters, problem.levels, trie.device)
    _report_fallbacks(problem.levels)
    parameters = tune(problem, proposed, valid)

    log_probs = memory.empty(len(trie), torch.float32, trie.device)
    backoffs = memory.empty(len(trie.first) - 1, torch.float32, trie.device)
    probs = problem.unigrams(parameters[0])
    log_probs[: trie.size] = probs.log()
    with progress("Smoothing", len(trie)) as advance:
        for order, min_count in enumerate(min_counts, 2):
            probs = _fill(
                problem, order, parameters[order - 1], min_count, probs, log_probs, backoffs
            )
            advance(len(problem.levels[order - 1].counts))
    if smoother.penalty is not None:
        backoffs.zero_()
    tables = BackoffTables(trie, Column(log_probs), Column(backoffs))
    try:
        tables.check_values()
    except ValueError as error:
        raise ValueError(f"{error}: split() must give finite counts of 0 or more") from None
    if max(min_counts, default=1) > 1:
        tables = tables.select(_frequent(counts, min_counts))
    return tables, [{name: value.tolist() for name, value in p.items()} for p in parameters]


def _fill(
    problem: SmoothingProblem,
    order: int,
    parameters: Mapping[str, Tensor],
    min_count: int,
    lower_probs: Tensor,
    log_probs: Tensor,
    backoffs: Tensor,
) -> Tensor:
    """Write one order into the tables. Returns its probabilities, in float64 for the next."""
    trie, counts = problem.trie, problem.levels[order - 1].counts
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
    failed = [level for level in levels if level.fallback and len(level.counts)]
    if failed:
        orders = ", ".join(str(level.order) for level in failed)
        warnings.warn(
            f"the counts of order {orders} are too few or too even to estimate discounts from, "
            f"as is usual for small, repeated or character text; using {failed[0].fallback}",
            FallbackWarning,
            stacklevel=4,
        )
