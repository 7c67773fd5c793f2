"""How recent words vote, and the search for the best way on held-out text."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from seqprob.ops.cache import Window, event_votes
from seqprob.runtime.checks import check_number

_HALF_LIVES = [2.0**power for power in range(2, 11)]
_BOOSTS = [2.0**power for power in range(8)]
_PRIORS = [2.0 ** (power / 2) for power in range(35)]
_ROUNDS = 2


class Voting(NamedTuple):
    """See `CacheLM`. The defaults suit English words."""

    half_life: float = 64.0
    boost: float = 16.0
    prior: float = 1024.0

    def check(self) -> None:
        """The limits keep every vote and ratio within float32."""
        check_number("half_life", self.half_life, 1e-3, 1e12, closed=True)
        check_number("boost", self.boost, 1, 1000, closed=True)
        check_number("prior", self.prior, 1e-3, 1e12, closed=True)

    def window(self, size: int, context: int, device: torch.device) -> Window:
        """Votes fall with the square of the distance, so far words keep a say."""
        distances = torch.arange(size, dtype=torch.float32, device=device) / self.half_life
        return Window((1 + (2**0.5 - 1) * distances) ** -2, float(self.boost), context)


def with_votes(background: Tensor, own: Tensor, total: Tensor, prior: float) -> Tensor:
    """log (own + prior P) / (total + prior), for the log-probabilities `background` of P."""
    return torch.logaddexp(background, (own / prior).log()) - (total / prior).log1p()


def tune(
    given: dict[str, float],
    size: int,
    context: int,
    ids: Tensor,
    earlier: Tensor,
    background: Tensor,
) -> Voting:
    """The settings that are not `given`, by coordinate ascent over powers of 2.

    `ids[N]` and `earlier[N]` are as for `event_votes`, and `background[N]` scores the same events.
    """
    priors = [given["prior"]] if "prior" in given else _PRIORS

    @cache
    def with_best_prior(voting: Voting) -> tuple[float, Voting]:
        own, total = event_votes(voting.window(size, context, ids.device), ids, earlier)

        def merit(prior: float) -> float:
            return float(with_votes(background, own, total, prior).sum(dtype=torch.float64))

        low, high = 0, len(priors) - 1
        while low < high:  # the likelihood has one peak
            middle = (low + high) // 2
            rises = merit(priors[middle + 1]) > merit(priors[middle])
            low, high = (middle + 1, high) if rises else (low, middle)
        return merit(priors[low]), voting._replace(prior=priors[low])

    best = Voting(**given)
    for name, values in [("boost", _BOOSTS), ("half_life", _HALF_LIVES)] * _ROUNDS:
        if name not in given:
            best = max((best._replace(**{name: v}) for v in values), key=with_best_prior)
    return with_best_prior(best)[1]
