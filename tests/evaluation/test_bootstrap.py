import numpy as np
import pytest
import torch

from seqprob.evaluation.bootstrap import Bootstrap, Units, resampling_units
from seqprob.ops.segments import offsets_of

TRUE_COST = 5.0


def simulate(draw, documents):
    """Sentence sizes and costs, where each document has a skewed difficulty of its own."""
    counts = draw.integers(10, 60, documents)
    sizes = draw.integers(3, 40, counts.sum())
    difficulty = np.repeat(TRUE_COST + 0.2 * (draw.gamma(4, 1, documents) - 4), counts)
    costs = sizes * difficulty + draw.normal(0, 3, len(sizes)) * sizes**0.5
    return torch.tensor(sizes), torch.tensor(costs), offsets_of(torch.tensor(counts))


def coverage(documents, choose_units, trials):
    draw, covered = np.random.default_rng(documents), 0
    for trial in range(trials):
        sizes, costs, edges = simulate(draw, documents)
        units = choose_units(offsets_of(sizes), edges)
        estimate = Bootstrap(units.totals(sizes), 199, seed=trial).interval(units.totals(costs))
        covered += estimate.low <= TRUE_COST <= estimate.high
    return covered / trials


def without_marks(events, edges):
    return resampling_units(events, edges[[0, -1]])


@pytest.mark.parametrize(
    ("documents", "units"), [(10, resampling_units), (40, resampling_units), (150, without_marks)]
)
def test_intervals_cover_the_true_value_95_times_in_100(documents, units):
    # The standard error of 600 trials is 0.009.
    assert coverage(documents, units, 600) == pytest.approx(0.95, abs=0.025)


def test_resampling_sentences_would_not():
    def sentences(events, edges):
        return Units(torch.arange(len(events)), "blocks")

    assert coverage(10, sentences, 25) < 0.7


def test_the_paired_test_keeps_its_level_and_finds_what_intervals_hide():
    draw, alarms, found = np.random.default_rng(0), 0, 0
    for trial in range(600):
        sizes = draw.integers(500, 3000, 20)
        first, second = sizes * (draw.normal(5, 0.5, 20) + draw.normal(0, 0.01, (2, 20)))
        bootstrap = Bootstrap(sizes, 199, seed=trial)
        alarms += bootstrap.paired(first, second).p_value <= 0.05
        found += bootstrap.paired(first + 0.03 * sizes, second).p_value <= 0.05
    assert alarms / 600 == pytest.approx(0.05, abs=0.025)
    assert found == 600
    interval = bootstrap.interval(first)
    assert interval.high - interval.value > 0.03


def test_seeds_add_students_interval():
    sizes, means = np.full(10, 100), np.array([4.9, 5.0, 5.1])
    estimate = Bootstrap(sizes).interval(means[:, None] * sizes)
    assert estimate.value == pytest.approx(5)
    assert estimate.high - 5 == pytest.approx(4.303 * 0.1 / 3**0.5, 0.1)  # t with 2 degrees


def test_a_model_does_not_differ_from_itself():
    costs = np.arange(1.0, 11)
    assert Bootstrap(np.ones(10)).paired(costs, costs) == (0, 0, 0, 1)


@pytest.mark.parametrize(
    ("documents", "kind", "count"),
    [
        ([100] * 30, "documents", 30),
        ([3000], "blocks", 10),
        ([1000] * 3, "blocks", 10),
        ([2900] + [10] * 10, "blocks", 10),
        ([1] * 3000, "documents", 50),
        ([3], "blocks", 3),
    ],
)
def test_units_are_whole_documents_or_long_blocks(documents, kind, count):
    edges = offsets_of(torch.tensor(documents))
    units = resampling_units(torch.arange(sum(documents) + 1) * 20, edges)
    assert (units.kind, units.size) == (kind, count)
    assert units.totals(torch.ones(sum(documents))).sum() == sum(documents)
    assert kind == "blocks" or torch.isin(units.offsets, edges).all()


def test_mistakes():
    with pytest.raises(ValueError, match="5 or more units"):
        Bootstrap([1, 2])
    with pytest.raises(ValueError, match="finite"):
        Bootstrap([1] * 5).interval([1, 2, 3, 4, np.inf])
