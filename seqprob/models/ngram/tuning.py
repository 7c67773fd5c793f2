"""Setting a smoother's parameters by held-out likelihood.

Only the contexts that the held-out text meets are smoothed, by the code that estimation uses,
and L-BFGS follows the gradient through it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from seqprob.data import Packed
from seqprob.models.ngram.counts import HELD_OUT_EVENTS
from seqprob.models.ngram.smoothers import NGrams, Tunable
from seqprob.models.ngram.smoothing import SmoothingProblem
from seqprob.ops.segments import owners, ranges
from seqprob.runtime.progress import progress

Parameters = list[dict[str, Tensor]]

_FEWEST_OWN_EVENTS = 100  # a smaller part of the training text would tune to noise
_MAX_EVALUATIONS = 60


@torch.inference_mode(False)
def tune(
    problem: SmoothingProblem, proposed: Sequence[Mapping[str, Any]], valid: Packed | None
) -> Parameters:
    """Each order's parameters as tensors, with every `Tunable` replaced by its best value."""
    device = problem.trie.device

    def tensor(value: Any) -> Tensor:
        return torch.as_tensor(value, dtype=torch.float64, device=device)

    starts = [
        {name: tensor(p.start if isinstance(p, Tunable) else p) for name, p in level.items()}
        for level in proposed
    ]
    bounds = {
        (order, name): (tensor(p.low).log(), tensor(p.high).log())
        for order, level in enumerate(proposed)
        for name, p in level.items()
        if isinstance(p, Tunable)
    }
    held_out = problem.counts.sample if valid is None else valid
    if not bounds:
        return starts
    if valid is None and held_out.event_count < _FEWEST_OWN_EVENTS:
        if problem.counts.counts[: problem.trie.size].sum() > 100 * _FEWEST_OWN_EVENTS:
            raise ValueError(
                "this smoother is tuned on held-out sentences, and the training text has too few "
                "lines to spare any; give valid text, or give the smoother's settings"
            )
        return starts
    if held_out.event_count > 2 * HELD_OUT_EVENTS:
        held_out = held_out.held_out(HELD_OUT_EVENTS / held_out.event_count)
    if valid is None:
        problem = SmoothingProblem(problem.counts.without(held_out), problem.smoother)

    with torch.enable_grad(), progress("Tuning") as advance:
        likelihood = HeldOutLikelihood(problem, held_out)
        # Each free value is the logit of a parameter's place between its bounds, in logs.
        free = {
            (order, name): ((starts[order][name].log() - low) / (high - low)).logit(1e-4)
            for (order, name), (low, high) in bounds.items()
        }

        def current() -> Parameters:
            parameters = [dict(level) for level in starts]
            for (order, name), (low, high) in bounds.items():
                parameters[order][name] = low.lerp(high, free[order, name].sigmoid()).exp()
            return parameters

        def loss() -> Tensor:
            optimiser.zero_grad()
            value = -likelihood(current())
            if value.requires_grad:
                value.backward()
            advance(1)
            return value

        optimiser = torch.optim.LBFGS(
            [value.requires_grad_() for value in free.values()],
            max_iter=_MAX_EVALUATIONS,
            max_eval=_MAX_EVALUATIONS,
            tolerance_change=1e-6,
            line_search_fn="strong_wolfe",
        )
        optimiser.step(loss)
    with torch.no_grad():
        return current()


@dataclass
class _Met:
    """The part of one order that held-out events meet. Indices are local, and -1 is unseen."""

    context_rows: Tensor
    ngrams: NGrams
    suffixes: Tensor
    event_contexts: Tensor
    event_ngrams: Tensor


class HeldOutLikelihood:
    """The mean log-probability of some text, as a function of the smoother's parameters."""

    def __init__(self, problem: SmoothingProblem, text: Packed) -> None:
        self.problem = problem
        (_, self.words), *longer = problem.counts.event_rows(text)
        self.levels: list[_Met] = []
        lower_rows = torch.arange(problem.trie.size, device=problem.trie.device)
        for order, (event_contexts, event_rows) in enumerate(longer, 2):
            context_rows = event_contexts[event_contexts >= 0].unique().long()
            rows, ngrams = self._successors(order, context_rows, event_rows)
            if not len(rows):
                break
            suffixes = _places(lower_rows, problem.counts.suffixes[rows])
            events = _places(context_rows, event_contexts), _places(rows, event_rows)
            self.levels.append(_Met(context_rows, ngrams, suffixes, *events))
            lower_rows = rows

    def _successors(self, order: int, contexts: Tensor, met: Tensor) -> tuple[Tensor, NGrams]:
        trie = self.problem.trie
        fanouts = (trie.first[contexts + 1] - trie.first[contexts]).long()
        rows, owner, copies = ranges(trie.first[contexts].long(), fanouts), owners(fanouts), None
        counts = self.problem.levels[order - 1].counts[rows - trie.starts[order - 1]].double()
        if self.problem.smoother.interpolated and len(rows):
            # An n-gram that no event meets matters only by its count, so one row can stand for
            # all of a context's with that count.
            keys = owner << 32 | counts.float().view(torch.int32)
            is_met = _places(rows, met)
            is_met = is_met[is_met >= 0]
            keys[is_met] = -1 - is_met
            _, groups, sizes = keys.unique(return_inverse=True, return_counts=True)
            places = torch.arange(len(rows), device=rows.device)
            chosen = (
                torch.zeros_like(sizes).scatter_reduce_(0, groups, places, "amax").sort().values
            )
            copies = sizes[groups[chosen]].double()
            rows, owner, counts = rows[chosen], owner[chosen], counts[chosen]
        return rows, NGrams(counts, owner, len(contexts), trie.size - 1, copies)

    def __call__(self, parameters: Parameters) -> Tensor:
        probs = self.problem.unigrams(parameters[0])
        events = probs[self.words]
        for order, met in enumerate(self.levels, 2):
            probs, weights = self.problem.conditionals(
                order, met.context_rows, met.ngrams, parameters[order - 1], probs[met.suffixes]
            )
            backed_off = events * weights[met.event_contexts].where(met.event_contexts >= 0, 1)
            events = probs[met.event_ngrams].where(met.event_ngrams >= 0, backed_off)
        return events.log().mean()


def _places(ascending: Tensor, values: Tensor) -> Tensor:
    """Where each value stands in a sorted vector, or -1."""
    places = torch.searchsorted(ascending, values.long()).clamp(max=len(ascending) - 1)
    return places.where(ascending[places] == values, -1)
