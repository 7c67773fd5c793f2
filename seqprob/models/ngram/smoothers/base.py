"""What a smoother is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor

from seqprob.runtime import memory


@dataclass(frozen=True)
class Tunable:
    """A positive parameter, or several, to be set by held-out likelihood between two bounds."""

    start: float | Sequence[float]
    low: float = 1e-8
    high: float | Sequence[float] = 1e8


class Level:
    """All the n-grams of one order, as `Smoother.parameters` sees them.

    Args:
        order: Their length.
        counts: Their counts, which below the top order follow from `Smoother.passed_down`.
        copies: How many n-grams each of the counts stands for, if not one.

    Attributes:
        fallback: A smoother sets this to say what it used where its estimate failed.
    """

    def __init__(self, order: int, counts: Tensor, copies: Tensor | None = None) -> None:
        self.order, self._counts, self._copies = order, counts, copies
        self.is_empty = not len(counts)
        self.fallback: str | None = None

    @cached_property
    def counts_of_counts(self) -> Tensor:
        """Entry c is how many n-grams were seen c times. It has at least 16 entries."""
        whole = self._counts.round().int() if self._counts.is_floating_point() else self._counts
        if self._copies is None:
            return torch.bincount(whole, minlength=16).cpu()
        size = 16 if self.is_empty else max(int(whole.max()) + 1, 16)
        return memory.sparse_zeros(size).index_add_(0, whole, self._copies)


@dataclass
class NGrams:
    """N seen n-grams of one order: all the successors of C contexts.

    Attributes:
        counts: `[N]`, float64, all above 0.
        contexts: `[N]`: each one's context, from 0 to C - 1.
        context_count: C.
        vocabulary_size: How many words can be predicted.
        copies: `[N]`: how many like n-grams each entry stands for, if they were merged.
    """

    counts: Tensor
    contexts: Tensor
    context_count: int
    vocabulary_size: int
    copies: Tensor | None = None

    def sum(self, values: Tensor) -> Tensor:
        """`[N]` values to their `[C]` sums by context."""
        values = values.double() if self.copies is None else values * self.copies
        return self.counts.new_zeros(self.context_count).scatter_add_(0, self.contexts, values)

    def spread(self, values: Tensor) -> Tensor:
        """`[C]` values to the `[N]` n-grams of each context."""
        return values.gather(0, self.contexts)

    @cached_property
    def totals(self) -> Tensor:
        """`[C]`: the count of each context."""
        return self.sum(self.counts)

    @cached_property
    def types(self) -> Tensor:
        """`[C]`: how many different words follow each context."""
        return self.sum(torch.ones_like(self.counts))


class Smoother(ABC):
    """Divides each context's counts into what its n-grams keep and a reserve for the order below.

    With Z the sum of the kept counts and the reserve,

        interpolated:  P(w | h) = kept(hw) / Z + reserve(h) / Z * P(w | h')
        backing off:   P(w | h) = kept(hw) / Z if hw was seen, and the unseen words share
                       reserve(h) / Z in proportion to P(w | h')

    so the result sums to 1 whatever `split` returns. Below unigrams is the uniform distribution.
    """

    name: ClassVar[str]
    interpolated: ClassVar[bool] = True
    continuation: ClassVar[bool] = False
    """Lower orders count how many different words an n-gram follows, as in Kneser-Ney."""
    uniform_below: ClassVar[bool] = False
    """Only the longest context there can be is used, and it backs off straight to uniform."""

    @property
    def penalty(self) -> float | None:
        """A factor that replaces the back-off weights. Scores are then no probabilities."""
        return None

    def parameters(self, level: Level) -> dict[str, Any]:
        """The keyword arguments of `split` for one order: numbers, lists or `Tunable`s."""
        return {}

    @abstractmethod
    def split(self, ngrams: NGrams, *args: Any, **parameters: Any) -> tuple[Tensor, Tensor | float]:
        """(kept `[N]`, reserve `[C]` or one number), none negative. Parameters come as tensors."""

    def passed_down(self, counts: Tensor) -> Tensor | None:
        """`[N]`: what n-grams with these counts add to those of their suffixes, one order down.

        None, whatever the counts, leaves the lower orders their own.
        """
        return counts > 0 if self.continuation else None


def fixed_or(value: float | None, tunable: Tunable) -> float | Tunable:
    return tunable if value is None else value
