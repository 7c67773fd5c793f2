"""Which sequences of tags spell whole spans."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from seqprob.data import Packed
from seqprob.evaluation.tag_spans import are_span_tags, span_role


class Constraints(NamedTuple):
    """Booleans that are True for what is allowed."""

    transitions: Tensor
    """`[S, S]`, as (from, to)."""
    initial: Tensor
    """`[S]`."""
    final: Tensor
    """`[S]`."""


def span_constraints(tags: Sequence[str]) -> Constraints:
    """What well-formed spans allow, for BIO tags or, if any tag ends a span, BIOES or BILOU."""
    if not are_span_tags(tags):
        raise ValueError(f"expected tags like O, B-NP and I-NP, not {list(tags)[:8]}")
    roles = list(map(span_role, tags))
    has_ends = any(role in "ES" for role, _ in roles)
    needs_more = [has_ends and role in "BI" for role, _ in roles]
    allowed = [
        [before in "BI" and kind == own if role in "IE" else not unfinished for role, own in roles]
        for (before, kind), unfinished in zip(roles, needs_more, strict=True)
    ]
    opens = [role not in "IE" for role, _ in roles]
    return Constraints(torch.tensor(allowed), torch.tensor(opens), ~torch.tensor(needs_more))


def has_well_formed_spans(sentences: Packed, slips: float = 0) -> bool:
    """Whether the tags mark spans and keep to `span_constraints`, which IOB1 does not.

    Args:
        sentences: Tagged sentences.
        slips: How many breaches to overlook for each span, as errors of annotation.
    """
    if not are_span_tags(sentences.tag_names):
        return False
    transitions, initial, final = span_constraints(sentences.tag_names)
    tags, offsets = sentences.require_tags(), sentences.offsets.unique_consecutive()
    arcs = transitions[tags[:-1], tags[1:]].index_fill(0, offsets[1:-1] - 1, True)
    kept = torch.cat([arcs, initial[tags[offsets[:-1]]], final[tags[offsets[1:] - 1]]])
    opens = torch.tensor([span_role(name)[0] in "BS" for name in sentences.tag_names])
    return bool((~kept).sum() <= slips * opens[tags].sum())


def standalone_tags(tags: Sequence[str]) -> list[int]:
    """For each tag, the nearest that needs no neighbour: `B-NP` for `I-NP`, or `S-NP` in BIOES.

    The list is empty if there is no such tag at all.
    """
    _, initial, final = span_constraints(tags)
    kinds = [span_role(tag)[1] for tag in tags]
    free = {kinds[tag]: tag for tag in (initial & final).nonzero()[:, 0].tolist()}
    if not free:
        return []
    other = free.get(None, min(free.values()))
    return [
        tag if initial[tag] & final[tag] else free.get(kind, other)
        for tag, kind in enumerate(kinds)
    ]
