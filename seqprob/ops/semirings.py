"""What it means to add and to multiply the scores of paths."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from seqprob.ops.logspace import logsumexp


@dataclass(frozen=True)
class Semiring:
    """Operations on tensors of semiring elements.

    An element that is several numbers keeps them in leading dimensions, which `lift` adds.

    Attributes:
        sum: `sum(elements, dim)` adds along a dimension, which is counted from the end.
        times: `times(earlier, later)` multiplies elementwise, with broadcasting.
        lift: `lift(scores)` turns the caller's scores into elements. `lift(0)` must be the one.
    """

    sum: Callable[[Tensor, int], Tensor]
    times: Callable[[Tensor, Tensor], Tensor]
    lift: Callable[[Tensor], Tensor] = lambda scores: scores


LOG = Semiring(logsumexp, torch.add)
MAX = Semiring(torch.amax, torch.add)
