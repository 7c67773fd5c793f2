"""One order's probabilities from a smoother's kept counts and reserves."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from seqprob.models.ngram.counts import NGramCounts
from seqprob.models.ngram.smoothers import Level, NGrams, Smoother

# With less lower-order mass than this left for unseen words, there is nowhere to back off to.
_NO_MASS = 1e-9


class SmoothingProblem:
    """Counts as one smoother wants them. Estimation and tuning both work through this."""

    def __init__(self, counts: NGramCounts, smoother: Smoother) -> None:
        self.counts, self.smoother, self.trie = counts, smoother, counts.trie
        self.levels = self._levels()
        # The n-grams of each order that start with <s> are one run of rows.
        self._openings = [slice(counts.vocabulary.bos_id, counts.vocabulary.bos_id + 1)]
        for _ in range(2, counts.order):
            self._openings.append(self.trie.successors(self._openings[-1])[0])

    def _levels(self) -> list[Level]:
        trie, raw = self.trie, self.counts.counts
        levels = [Level(trie.order, raw[trie.level(trie.order)])]
        for order in range(trie.order - 1, 0, -1):
            rows = trie.level(order)
            suffixes = self.counts.suffixes[trie.level(order + 1)] - rows.start
            lower = self.smoother.lower_counts(raw[rows], levels[0].counts, suffixes)
            levels.insert(0, Level(order, lower))
        levels[0].counts = levels[0].counts.clone()
        levels[0].counts[self.counts.vocabulary.bos_id] = 0
        return levels

    def unigrams(self, parameters: Mapping[str, Any]) -> Tensor:
        """`[V]`: P(w)."""
        counts, size = self.levels[0].counts, self.trie.size - 1
        seen = counts.nonzero()[:, 0]
        ngrams = NGrams(counts[seen].double(), torch.zeros_like(seen), 1, size)
        uniform = ngrams.counts.new_full((self.trie.size,), 1 / size)
        uniform[self.counts.vocabulary.bos_id] = 0
        if self.smoother.uniform_below and self.trie.order > 1:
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
        if self.smoother.uniform_below and order < self.trie.order:
            # Here only a context that starts its sentence is as long as it can be.
            if isinstance(context_rows, slice):
                context_rows = torch.arange(context_rows.start, context_rows.stop).to(lower.device)
            opening = self._openings[order - 2]
            opens = ngrams.spread((context_rows >= opening.start) & (context_rows < opening.stop))
            listed = opens if listed is None else listed & opens
        return smooth(self.smoother, ngrams, parameters, lower, listed)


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
