"""Intervals and paired tests for a cost per token, resampling documents or long blocks.

Sentences of one document share words, so resampling sentences makes intervals several times too
narrow. A test text has few independent pieces, so the bootstrap is studentised and symmetric
(Hall 1988); plain percentiles of so few cover too seldom.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from seqprob.runtime.checks import check_integer, check_number

FEWEST_UNITS = 5
"""With fewer, resamples of one repeated unit are too common for any interval."""

_BLOCKS = 10
_FEWEST_DOCUMENTS = 8
_SHORT_DOCUMENT = 2000  # events
_MOST_UNITS = 500


class Units(NamedTuple):
    """The pieces of a text that count as independent."""

    offsets: Tensor
    """`[K + 1]`, in sentences."""
    kind: str
    """`documents` or `blocks`."""

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def totals(self, values: Tensor) -> np.ndarray:
        """`[..., K]`: the sums of per-sentence `values[..., B]`."""
        return np.add.reduceat(values.double().numpy(force=True), self.offsets[:-1].numpy(), -1)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    p_value: float
    """Two-sided, against a true value of 0."""


def resampling_units(event_offsets: Tensor, document_offsets: Tensor) -> Units:
    """Whole documents if there are enough of them, and else 10 blocks of consecutive sentences.

    Short documents are joined to their neighbours, since rows of a table often share a source.

    Args:
        event_offsets: `[B + 1]`: where each sentence's events start.
        document_offsets: `[D + 1]`, in sentences.
    """
    events, documents = event_offsets.cpu(), document_offsets.cpu()
    total = int(events[-1])

    def joined(edges: Tensor, size: float) -> Tensor:
        marks = (events[edges[:-1]].double() / size).floor()
        return torch.cat([edges[:1], edges[1:-1][marks.diff() > 0], edges[-1:]])

    offsets = joined(documents, max(min(_SHORT_DOCUMENT, total / 50), total / _MOST_UNITS))
    if len(offsets) > _FEWEST_DOCUMENTS and events[offsets].diff().max() <= total / 2:
        return Units(offsets, "documents")
    return Units(joined(torch.arange(len(events)), total / _BLOCKS), "blocks")


class Bootstrap:
    """One set of resamples of a text's units, for all the models that are scored on it.

    Args:
        sizes: `[K]`: the tokens, or the bytes, of each unit.
        resamples: How many to draw. The least p-value is 1 / (resamples + 1).
        confidence: The share of intervals that should cover the true value.
        seed: For the draws.
    """

    def __init__(
        self, sizes: ArrayLike, resamples: int = 9999, confidence: float = 0.95, seed: int = 0
    ) -> None:
        check_integer("resamples", resamples, 1)
        check_number("confidence", confidence, 0, 1)
        self.sizes, self.confidence, self.seed = np.asarray(sizes, np.float64), confidence, seed
        if self.sizes.ndim != 1 or len(self.sizes) < FEWEST_UNITS or not (self.sizes > 0).all():
            raise ValueError(f"a bootstrap needs {FEWEST_UNITS} or more units, none of them empty")
        count = len(self.sizes)
        draws = np.random.default_rng(seed).multinomial(count, [1 / count] * count, resamples)
        self._weights = draws.astype(np.float64)

    def interval(self, costs: ArrayLike) -> Estimate:
        """The cost per token, from each unit's total `[K]`, or `[runs, K]` for several seeds."""
        runs = self._runs(costs)
        return self._estimate(runs.mean(0), [runs])

    def paired(self, costs: ArrayLike, baseline: ArrayLike) -> Estimate:
        """How much more a model costs per token than a baseline does on the same units."""
        first, second = self._runs(costs), self._runs(baseline)
        return self._estimate(first.mean(0) - second.mean(0), [first, second])

    def _runs(self, costs: ArrayLike) -> np.ndarray:
        runs = np.atleast_2d(np.asarray(costs, np.float64))
        if runs.shape[1:] != self.sizes.shape or not np.isfinite(runs).all():
            raise ValueError(f"costs must be {len(self.sizes)} finite numbers for each run")
        return runs

    def _estimate(self, costs: np.ndarray, models: list[np.ndarray]) -> Estimate:
        value = costs.sum() / self.sizes.sum()
        errors = self._text_errors(costs - value * self.sizes)
        generator = np.random.default_rng([self.seed, 1])
        for runs in models:
            if (count := len(runs)) > 1:  # the mean over seeds is uncertain too
                spread = (runs.sum(1) / self.sizes.sum()).std(ddof=1) / count**0.5
                errors = errors + spread * generator.standard_t(count - 1, len(errors))
        errors = np.abs(errors)
        radius = np.quantile(errors, self.confidence, method="higher")
        p_value = (1 + np.count_nonzero(errors >= abs(value))) / (1 + len(errors))
        return Estimate(*map(float, (value, value - radius, value + radius, p_value)))

    def _text_errors(self, residuals: np.ndarray) -> np.ndarray:
        """Each resample's t statistic, times the standard error of the ratio itself."""
        sizes = self.sizes
        terms = np.stack([residuals, sizes, residuals**2, residuals * sizes, sizes**2])
        residual, size, squares, products, size_squares = terms @ self._weights.T
        shifts = residual / size
        variances = (squares - 2 * shifts * products + shifts**2 * size_squares) / size**2
        variance = terms[2].sum() / sizes.sum() ** 2
        # A resample whose units all agree has no spread of its own to be measured in.
        flat = variances <= 1e-12 * variance
        return shifts * np.sqrt(np.where(flat, 1, variance / np.where(flat, 1, variances)))
