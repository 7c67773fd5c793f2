"""One order's probabilities from a smoother's kept counts and reserves."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self, TypeVar

import torch
from torch import Tensor

from seqprob.models.ngram.excerpts import Excerpts
from seqprob.models.ngram.smoothers import Level, NGrams, Smoother

Result = TypeVar("Result")

# With less lower-order mass than this left for unseen words, there is nowhere to back off to.
_NO_MASS = 1e-9


class Extensions(NamedTuple):
    """All the N n-grams that extend some contexts, in the order of their rows."""

    rows: Tensor
    owners: Tensor
    """`[N]`: the place of each one's context among those asked for."""
    counts: Tensor
    suffixes: Tensor
    """`[N]`: the row of each without its first word."""


class SmoothingProblem(ABC):
    """Counts as one smoother wants them. Estimation and tuning both work through this.

    Rows ascend with the n-grams of one order, and a unigram's row is its word.

    Attributes:
        unigram_counts: `[V]`, with 0 for `<s>`.
        openings: For each order below the last but one, the rows that start with `<s>`.
    """

    smoother: Smoother
    order: int
    bos: int
    unigram_counts: Tensor
    openings: list[slice]

    @abstractmethod
    def levels(self) -> list[Level]:
        """One for each order."""

    @abstractmethod
    def find(self, order: int, contexts: Tensor, words: Tensor) -> Tensor:
        """`[N]`: the rows of n-grams of this order, negative where unseen."""

    @abstractmethod
    def without(self, text: Excerpts) -> Self:
        """The problem had this counted text been held out."""

    @abstractmethod
    def map_extensions(
        self, function: Callable[[Extensions], Result], order: int, contexts: Tensor
    ) -> list[Result]:
        """Results for the n-grams of this order after ascending rows, some contexts at a time."""

    def unigrams(self, parameters: Mapping[str, Any]) -> Tensor:
        """`[V]`: P(w)."""
        counts, size = self.unigram_counts, len(self.unigram_counts) - 1
        seen = counts.nonzero()[:, 0]
        ngrams = NGrams(counts[seen].double(), torch.zeros_like(seen), 1, size)
        uniform = ngrams.counts.new_full((size + 1,), 1 / size)
        uniform[self.bos] = 0
        if self.smoother.uniform_below and self.order > 1:
            return uniform
        probs, weight = smooth(self.smoother, ngrams, parameters, uniform[seen])
        if (penalty := self.smoother.penalty) is not None:
            weight = penalty * size / ngrams.totals  # an unseen word scores penalty / N
        return (weight * uniform).index_put((seen,), probs)

    def conditionals(
        self,
        order: int,
        context_rows: Tensor | slice,
        ngrams: NGrams,
        parameters: Mapping[str, Any],
        lower: Tensor,
        listed: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """`smooth` for the successors of these rows, at an order above 1."""
        if self.smoother.uniform_below and order < self.order:
            # Here only a context that starts its sentence is as long as it can be.
            if isinstance(context_rows, slice):
                context_rows = torch.arange(context_rows.start, context_rows.stop).to(lower.device)
            opening = self.openings[order - 2]
            opens = ngrams.spread((context_rows >= opening.start) & (context_rows < opening.stop))
            listed = opens if listed is None else listed & opens
        return smooth(self.smoother, ngrams, parameters, lower, listed)


def or_own_counts(passed_down: Tensor, counts: Tensor) -> Tensor:
    """An n-gram that starts a sentence is the suffix of nothing, and keeps its own count."""
    return passed_down.where(passed_down > 0, counts)


def smooth(
    smoother: Smoother,
    ngrams: NGrams,
    parameters: Mapping[str, Any],
    lower: Tensor,
    listed: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """P(w | h) `[N]`, and each context's back-off weight `[C]`.

    Args:
        smoother: See `Smoother` for the formulas.
        ngrams: The counts.
        parameters: For `smoother.split`.
        lower: `[N]`: P(w | h').
        listed: `[N]`. Where it is False, an n-gram's share goes to the reserve.
    """
    kept, reserve = smoother.split(ngrams, **parameters)
    if listed is not None:
        kept, reserve = kept * listed, reserve + ngrams.sum(kept * ~listed)
    total = ngrams.sum(kept) + reserve
    # A context with no successors passes everything on.
    empty = total == 0
    total = total + empty
    weight = (reserve + empty.double()) / total
    share = kept / ngrams.spread(total)
    if smoother.interpolated:
        return torch.addcmul(share, ngrams.spread(weight), lower), weight
    seen = kept > 0
    left = 1 - ngrams.sum(lower * seen)
    backs_off = left > _NO_MASS
    weight = weight / left.where(backs_off, 1)  # Katz (1987)
    return share + ngrams.spread(weight) * lower * ~(seen & ngrams.spread(backs_off)), weight
