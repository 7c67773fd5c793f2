"""Smoothed transitions between the tagger's states, in two factors:

    P(state | two before) = P(its tag | tag before last, last state) P(state | its tag, last state)

The first backs off to the last state, to its plain tag, and to no context; the second, to the last
tag and to no context. Both are smoothed as n-grams are.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from seqprob.data import Packed
from seqprob.models.ngram import smoothers
from seqprob.models.ngram.smoothers import Level, NGrams, Smoother
from seqprob.models.ngram.smoothing import or_own_counts, smooth
from seqprob.models.taggers.states import States
from seqprob.ops.lattice import Transitions

SMOOTHERS: dict[str, Smoother] = {
    "pitman_yor": smoothers.PitmanYor(discount=0.8, strength=3, growth=0),
    "witten_bell": smoothers.WittenBell(),
    "mle": smoothers.MLE(),
}

_MOST_ENTRIES = 1 << 24  # in the rows of trigram contexts; the rarest contexts back off


def estimate_transitions(
    train: Packed, states: States, order: int, smoother: Smoother
) -> Transitions:
    """Count and smooth the states of tagged sentences, on the CPU."""
    size, boundary, tags = len(states.tags), states.boundary, states.tags.long()
    visited = Packed(states.of(train.ids, train.require_tags()), train.offsets)
    # One boundary closes a sentence and opens the next.
    c = visited.events(boundary).long()
    b = c.roll(1)
    plain = tags.clone()
    plain[boundary + 1] += 1  # the unknown past is like no other context
    a = plain[b.roll(1)].masked_fill(b == boundary, boundary)

    # A context is numbered (tag before last) * S + last state.
    contexts, every = a * size + b, torch.arange((boundary + 2) * size)
    levels, listed = [every * 0, plain[every % size], every % size], None
    if order == 3:
        seen, counts = contexts.unique(return_counts=True)
        listed = seen[
            counts.argsort(descending=True, stable=True)[: _MOST_ENTRIES // (boundary + 1)]
        ]
        levels.append(every)
    uniform = torch.full((boundary + 1,), 1 / (boundary + 1), dtype=torch.float32)
    one_group = torch.zeros(boundary + 1, dtype=torch.int64)
    table, rows = _backed_off(levels, contexts, tags[c], uniform, one_group, smoother, listed)

    weights = states.counts.index_fill(0, torch.tensor(boundary + 1), 0)
    shares = weights / torch.bincount(tags, weights)[tags]
    choices, choice_rows = _backed_off([plain, torch.arange(size)], b, c, shares, tags, smoother)
    return Transitions.from_rows(
        table.log_(), rows.view(-1, size)[plain], states.tags, choices[choice_rows].log_()
    )


def _backed_off(
    levels: Sequence[Tensor],
    contexts: Tensor,
    outcomes: Tensor,
    base: Tensor,
    groups: Tensor,
    smoother: Smoother,
    listed: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """A table `[R, Y]` of P(outcome | its group, context), and the row `[C]` of each context.

    Args:
        levels: For each order from the lowest up, `[C]`: the part of each context that it sees.
        contexts: `[N]`, one for each event.
        outcomes: `[N]`.
        base: `[Y]`: the distribution below the lowest order.
        groups: `[Y]`: the outcomes of each group sum to 1.
        smoother: It must interpolate.
        listed: The only contexts that may have rows at the highest order.
    """
    width, group_count = len(base), int(groups.max()) + 1
    events, counts = (contexts * width + outcomes).unique(return_counts=True)
    counted: list[tuple[Tensor, Tensor]] = []
    for level in reversed(levels):
        keys = level[events // width] * width + events % width
        keys, merged = keys.unique(return_inverse=True)
        counts = torch.zeros_like(keys).index_add_(0, merged, counts)
        events = torch.empty_like(keys).scatter_(0, merged, events)  # any one stands for the rest
        own = counts
        if counted and (passed := smoother.passed_down(counted[0][1])) is not None:
            own = or_own_counts(torch.bincount(merged, passed.double(), len(counts)), counts)
        counted.insert(0, (events, own))

    table, rows = base[None], torch.zeros_like(levels[0])
    for order, (level, (events, counts)) in enumerate(zip(levels, counted, strict=True), 1):
        if listed is not None and order == len(levels):
            kept = torch.isin(events // width, listed)
            events, counts = events[kept], counts[kept]
        contexts, outcomes = events // width, events % width
        keys, own = level[contexts].unique(return_inverse=True)
        lower = table[torch.empty_like(keys).scatter_(0, own, rows[contexts])]
        cells = own * group_count + groups[outcomes]
        ngrams = NGrams(counts.double(), cells, len(keys) * group_count, width)
        parameters = smoother.parameters(Level(order, counts))
        probs, weights = smooth(smoother, ngrams, parameters, lower[own, outcomes].double())
        lower *= weights.float().view(len(keys), -1)[:, groups]
        lower[own, outcomes] = probs.float()
        places = torch.searchsorted(keys, level).clamp_(max=len(keys) - 1)
        rows = (places + len(table)).where(keys[places] == level, rows)
        table = torch.cat([table, lower])
    return table, rows
