"""Which rows compare, on what scale, and how sure their order is."""

import math
from collections.abc import Sequence

from torch import Tensor

from seqprob.data import Corpus
from seqprob.evaluation import AccuracyReport
from seqprob.evaluation.bootstrap import FEWEST_UNITS, Bootstrap, Units, resampling_units
from seqprob.experiments.measuring import Measurement
from seqprob.experiments.metrics import ACCURACY, BITS_PER_BYTE, PERPLEXITY, Metric
from seqprob.experiments.rows import Row

Measured = dict[Row, Measurement]


def rank(rows: Sequence[Row], test: Corpus, shared: str | None) -> tuple[Metric, Units]:
    """Fill in the rows' ranks, intervals and tests, or the reasons that they have none.

    Args:
        rows: Measured or not.
        test: The test text, in words.
        shared: The scale of the rows that were fitted to the shared vocabulary, if any were.
    """
    measured = {row: row.measurement for row in rows if row.measurement}
    metric = _choose_metric(measured, shared)
    units = resampling_units(test.packed.event_offsets, test.document_offsets)
    for row, measurement in measured.items():
        own = measurement.report.tokens
        tokens = test.packed.event_count if metric is BITS_PER_BYTE else own
        row.tokens_per_second = tokens / measurement.seconds
    ranked = {row: measurement for row, measurement in measured.items() if not row.unranked}
    if not ranked:
        return metric, units

    sizes = units.totals(sentence_sizes(next(iter(ranked.values())), metric))
    costs = {row: units.totals(sentence_costs(each, metric)) for row, each in ranked.items()}
    order = sorted(costs, key=lambda row: costs[row].sum(1).mean())
    bootstrap = Bootstrap(sizes) if units.size >= FEWEST_UNITS else None
    for place, row in enumerate(order, 1):
        row.rank, row.value = place, getattr(row.report, metric.key)
        if len(costs[row]) > 1:
            row.seed_values = [metric.of_cost(run.sum() / sizes.sum()) for run in costs[row]]
        if bootstrap and math.isfinite(costs[row].sum()):
            estimate = bootstrap.interval(costs[row])
            low, high = sorted(map(metric.of_cost, (estimate.low, estimate.high)))
            row.interval = low, high
            if place > 1:
                row.p_value = bootstrap.paired(costs[row], costs[order[0]]).p_value
    return metric, units


def sentence_sizes(measurement: Measurement, metric: Metric) -> Tensor:
    """`[B]`: what the metric divides by."""
    if metric is BITS_PER_BYTE and measurement.bytes is not None:
        return measurement.bytes
    return measurement.tokens.packed.lengths + (metric is not ACCURACY)


def sentence_costs(measurement: Measurement, metric: Metric) -> Tensor:
    """`[seeds, B]`."""
    if metric is not BITS_PER_BYTE or measurement.spelling is None:
        return measurement.runs
    return measurement.runs + measurement.tokens.packed.sum_events(measurement.spelling.to_dense())


def event_costs(measurement: Measurement, metric: Metric) -> Tensor:
    """`[E]`."""
    if metric is not BITS_PER_BYTE or measurement.spelling is None:
        return measurement.costs
    return measurement.costs + measurement.spelling.to_dense().float()


def _choose_metric(measured: Measured, shared: str | None) -> Metric:
    """Perplexity within one vocabulary, and bits per byte where that joins several."""
    first = next(iter(measured.values()), None)
    if first is not None and isinstance(first.report, AccuracyReport):
        for row, measurement in measured.items():
            if measurement.scale != (shared or first.scale):
                row.unranked = "it maps the tags to another tag set"
        return ACCURACY
    if len({measurement.scale for measurement in measured.values()}) <= 1:
        return PERPLEXITY

    reasons = {row: row.report.unranked for row in measured}
    # A tokenizer that cuts off punctuation adds spaces, so the fewest bytes are the text's own.
    fewest = min((row.report.bytes for row in measured if not reasons[row]), default=0)
    for row in measured:
        if not reasons[row] and row.report.bytes > fewest:
            reasons[row] = _other_text(row)
    scales = {measurement.scale for row, measurement in measured.items() if not reasons[row]}
    if len(scales) > 1 or shared is None:
        for row in measured:
            row.unranked = reasons[row]
        return BITS_PER_BYTE
    cause = next(reasons[row] for row in measured if measured[row].scale == shared)
    for row, measurement in measured.items():
        if measurement.scale != shared:
            others = cause and cause.replace("the model lower-cases", "the others lower-case")
            row.unranked = f"it has its own vocabulary, and {reasons[row] or others}"
    return PERPLEXITY


def _other_text(row: Row) -> str:
    assert row.measurement is not None
    tokenizer = row.measurement.tokens.tokenizer
    if tokenizer and tokenizer.kind == "prose":
        return "its tokenizer adds spaces to the text; give all the models --tokenizer prose"
    return "it composes accents otherwise than the other models, so it scores other bytes"
