"""Setting a smoother's parameters by held-out likelihood.

Only the contexts that the held-out text meets are smoothed, by the code that estimation uses,
and L-BFGS follows the gradient through it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from seqprob.models.ngram.excerpts import Excerpts, enough
from seqprob.models.ngram.smoothers import BY_NAME, Level, NGrams, Smoother, Tunable
from seqprob.models.ngram.smoothing import Extensions, SmoothingProblem
from seqprob.ops.segments import offsets_of
from seqprob.runtime import ranks
from seqprob.runtime.budget import MIB, Budget
from seqprob.runtime.progress import progress
from seqprob.runtime.threads import weighted_ranges

Parameters = list[dict[str, Tensor]]

_FEWEST_OWN_EVENTS = 100  # a smaller part of the training text would tune to noise
_MAX_EVALUATIONS = 60
_WHOLE_ROWS = 1 << 18  # a larger order is smoothed in pieces, and again for its gradient
_HELD_ROW, _DIFFERENTIATED_ROW, _WHOLE_ROW = 40, 24, 120  # bytes

OPTIMISER_BYTES = 130 * MIB
"""What torch imports along with its first optimiser."""


def is_tuned(smoother: Smoother) -> bool:
    """Whether it may ask for tuning. A user's own is not tried on made-up counts."""
    if type(smoother) not in BY_NAME.values():
        return type(smoother).parameters is not Smoother.parameters
    counts = torch.arange(1, 33)
    proposed = smoother.parameters(Level(1, counts, 10**6 // counts**2))
    return any(isinstance(value, Tunable) for value in proposed.values())


@torch.inference_mode(False)
def tune(
    problem: SmoothingProblem,
    proposed: Sequence[Mapping[str, Any]],
    valid: Excerpts | None,
    sample: Excerpts,
    budget: Budget | None,
) -> Parameters:
    """Each order's parameters as tensors, with every `Tunable` replaced by its best value."""
    device = problem.unigram_counts.device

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
    if not bounds or (valid is None and sample.is_event.sum() < _FEWEST_OWN_EVENTS):
        return starts
    if (held_out := valid) is None:
        held_out = enough(sample.stretch, len(sample), problem.order)  # counts may be a long sum
        problem = problem.without(held_out)

    with torch.enable_grad(), progress("Tuning") as advance:
        likelihood = HeldOutLikelihood(problem, held_out, budget)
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
    with torch.no_grad():  # machines of two kinds may round differently
        return [{k: ranks.from_first(v) for k, v in level.items()} for level in current()]


@dataclass
class _Met:
    """The part of one order that held-out events meet. Indices are local, and -1 is unseen."""

    context_rows: Tensor
    pieces: list[NGrams]
    suffixes: Tensor
    event_contexts: Tensor
    event_ngrams: Tensor


class HeldOutLikelihood:
    """The mean log-probability of some text, as a function of the smoother's parameters."""

    def __init__(self, problem: SmoothingProblem, text: Excerpts, budget: Budget | None) -> None:
        self.problem, self._budget, self._rows = problem, budget, 0
        (_, self.words), *longer = text.event_rows(problem.order, problem.find)
        self.levels: list[_Met] = []
        size = len(problem.unigram_counts)
        lower_rows = torch.arange(size, device=self.words.device)
        for order, (event_contexts, event_rows) in enumerate(longer, 2):
            context_rows = event_contexts[event_contexts >= 0].unique().long()
            condense = partial(self._condense, event_rows.unique().long())
            parts = problem.map_extensions(condense, order, context_rows)
            if not (found := sum(len(part[0]) for part in parts)):
                break
            self._require(_HELD_ROW * found, _HELD_ROW * self._rows)
            rows, owners, counts, suffixes, copies = map(torch.cat, zip(*parts, strict=True))
            del parts
            pieces = _pieces(NGrams(counts, owners, len(context_rows), size - 1, copies))
            events = _places(context_rows, event_contexts), _places(rows, event_rows)
            self.levels.append(_Met(context_rows, pieces, _places(lower_rows, suffixes), *events))
            lower_rows = rows
        sizes = [len(met.suffixes) for met in self.levels]
        whole = size + _WHOLE_ROWS // 2 + sum(rows for rows in sizes if rows <= _WHOLE_ROWS)
        self._require(OPTIMISER_BYTES + _DIFFERENTIATED_ROW * sum(sizes) + _WHOLE_ROW * whole)

    def _require(self, size: int, later: int = 0) -> None:
        if self._budget is not None:
            self._budget.require(size, "to tune this smoother", later and later + OPTIMISER_BYTES)

    def _condense(self, met: Tensor, extensions: Extensions) -> tuple[Tensor, ...]:
        """The extensions that are needed, and how many each stands for."""
        rows, owners, counts, suffixes = extensions
        counts = counts.double()
        if not (self.problem.smoother.interpolated and len(rows)):
            self._rows += len(rows)
            self._require(0, 3 * _HELD_ROW * self._rows)
            return rows, owners, counts, suffixes, torch.ones_like(counts)
        # An n-gram that no event meets matters only by its count, so one row can stand for all of
        # a context's with that count.
        keys = owners << 32 | counts.float().view(torch.int32)
        is_met = _places(rows, met[(met >= rows[0]) & (met <= rows[-1])])
        is_met = is_met[is_met >= 0]
        keys[is_met] = -1 - is_met
        _, groups, sizes = keys.unique(return_inverse=True, return_counts=True)
        places = torch.arange(len(rows), device=rows.device)
        chosen = torch.zeros_like(sizes).scatter_reduce_(0, groups, places, "amax").sort().values
        columns = (column[chosen] for column in (rows, owners, counts, suffixes))
        return *columns, sizes[groups[chosen]].double()

    def __call__(self, parameters: Parameters) -> Tensor:
        probs = self.problem.unigrams(parameters[0])
        events = probs[self.words]
        for order, met in enumerate(self.levels, 2):
            probs, weights = self._smooth(order, met, parameters[order - 1], probs[met.suffixes])
            backed_off = events * weights[met.event_contexts].where(met.event_contexts >= 0, 1)
            events = probs[met.event_ngrams].where(met.event_ngrams >= 0, backed_off)
        return events.log().mean()

    def _smooth(
        self, order: int, met: _Met, parameters: dict[str, Tensor], lower: Tensor
    ) -> tuple[Tensor, Tensor]:
        smooth = partial(self.problem.conditionals, order)
        if len(met.pieces) == 1:
            return smooth(met.context_rows, met.pieces[0], parameters, lower)
        contexts = met.context_rows.split([piece.context_count for piece in met.pieces])
        lowers = lower.split([len(piece.counts) for piece in met.pieces])
        results = [
            checkpoint(smooth, rows, piece, parameters, own_lower, use_reentrant=False)
            for rows, piece, own_lower in zip(contexts, met.pieces, lowers, strict=True)
        ]
        probs, weights = map(torch.cat, zip(*results, strict=True))
        return probs, weights


def _pieces(ngrams: NGrams) -> list[NGrams]:
    """Runs of whole contexts. They take over the memory of `ngrams`."""
    if len(ngrams.counts) <= _WHOLE_ROWS or ngrams.copies is None:
        return [ngrams]
    offsets = offsets_of(ngrams.contexts.bincount(minlength=ngrams.context_count)).cpu().numpy()
    pieces = []
    for begin, end in weighted_ranges(offsets, _WHOLE_ROWS // 2):
        rows = slice(offsets[begin], offsets[end])
        own = ngrams.counts[rows], ngrams.contexts[rows].sub_(begin), end - begin
        pieces.append(NGrams(*own, ngrams.vocabulary_size, ngrams.copies[rows]))
    return pieces


def _places(ascending: Tensor, values: Tensor) -> Tensor:
    """Where each value stands in a sorted vector, or -1."""
    places = torch.searchsorted(ascending, values.long()).clamp(max=len(ascending) - 1)
    return places.where(ascending[places] == values, -1)
