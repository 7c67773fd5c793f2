"""The scales on which rows are ranked."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Metric(NamedTuple):
    """A figure that depends on a mean cost alone.

    Attributes:
        key: The report's field.
        of_cost: From nats per token, nats per byte, or errors per token.
        style: A format specification.
    """

    key: str
    heading: str
    of_cost: Callable[[float], float]
    style: str

    def show(self, value: float | None) -> str:
        if value is None or math.isnan(value):
            return ""
        return "∞" if math.isinf(value) else format(value, self.style)


def _exp(cost: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(max(cost, 0)))


def _bits(cost: float) -> float:
    return max(cost, 0) / math.log(2)


def _share_right(errors: float) -> float:
    return min(max(1 - errors, 0), 1)


PERPLEXITY = Metric("perplexity", "Perplexity", _exp, ",.2f")
BITS_PER_BYTE = Metric("bits_per_byte", "Bits/byte", _bits, ".4f")
ACCURACY = Metric("accuracy", "Accuracy", _share_right, ".2%")
