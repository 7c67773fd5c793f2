"""A linear-chain CRF as a layer (Lafferty, McCallum and Pereira 2001)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from seqprob import ops
from seqprob.data import Packed
from seqprob.evaluation.tag_spans import are_span_tags, span_role
from seqprob.runtime.checks import check_integer

_Chain = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]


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


def has_well_formed_spans(sentences: Packed) -> bool:
    """Whether the tags mark spans and never break `span_constraints`, as IOB1 does."""
    if not are_span_tags(sentences.tag_names):
        return False
    transitions, initial, final = span_constraints(sentences.tag_names)
    tags, offsets = sentences.require_tags(), sentences.offsets.unique_consecutive()
    arcs = transitions[tags[:-1], tags[1:]].index_fill(0, offsets[1:-1] - 1, True)
    return bool(
        arcs.all() and initial[tags[offsets[:-1]]].all() and final[tags[offsets[1:] - 1]].all()
    )


class CRF(nn.Module):
    """Learned transitions between S tags, over the emission scores of any encoder.

    Every method takes `emissions[B, T, S]` and a boolean `mask[B, T]`, all True by default. The
    mask may have holes: the chain then joins the kept positions, and the others are never read.

    Args:
        tags: S, or the names of the tags. Names like `B-NP` forbid ill-formed spans.
        allowed: Other `Constraints`, or just their transitions.
    """

    def __init__(
        self, tags: int | Sequence[str], allowed: Constraints | Tensor | None = None
    ) -> None:
        super().__init__()
        if isinstance(tags, Sequence):
            if allowed is None and are_span_tags(tags):
                allowed = span_constraints(tags)
            tags = len(tags)
        check_integer("the number of tags", tags, 1)
        given = allowed if isinstance(allowed, tuple) else (allowed, None, None)
        shapes = (tags, tags), (tags,), (tags,)
        for name, shape, own in zip(Constraints._fields, shapes, given, strict=True):
            own = torch.ones(shape, dtype=torch.bool) if own is None else torch.as_tensor(own)
            if own.shape != shape or own.dtype != torch.bool:
                raise ValueError(f"the allowed {name} must be booleans of the shape {list(shape)}")
            self.register_parameter(name, nn.Parameter(torch.zeros(shape)))
            self.register_buffer(f"forbidden_{name}", ~own)

    def scores(self) -> list[Tensor]:
        """The transitions, initial and final scores as `seqprob.ops` takes them."""
        return [
            getattr(self, name).masked_fill(getattr(self, f"forbidden_{name}"), -math.inf)
            for name in Constraints._fields
        ]

    def forward(self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None) -> Tensor:
        """`[B]`: log P(`tags[B, T]`), whose negative is the loss.

        Without a mask, tags below 0, such as -100, are masked. Forbidden tags raise `ValueError`,
        as their loss would be infinite.
        """
        if tags.shape != emissions.shape[:2]:
            raise ValueError(
                f"tags must have the shape {list(emissions.shape[:2])}, not {list(tags.shape)}"
            )
        chain, order = self._chain(emissions, tags >= 0 if mask is None else mask)
        gold = ops.path_score(*chain, paths=tags.gather(1, order))
        if not torch.compiler.is_compiling() and len(wrong := (gold == -math.inf).nonzero()):
            raise ValueError(
                f"the tags of sequence {int(wrong[0])} are forbidden; if spans may start with I-, "
                "as in IOB1, give the number of tags instead of their names"
            )
        return gold - ops.log_partition(*chain)

    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """`[B, T]`: the likeliest tags, with -1 where the mask is False."""
        chain, order = self._chain(emissions, mask)
        return ops.viterbi(*chain).paths.gather(1, order.argsort(1))

    def kbest(
        self, emissions: Tensor, mask: Tensor | None = None, k: int = 5
    ) -> tuple[Tensor, Tensor]:
        """The k likeliest sequences of tags `[B, k, T]`, and their log-probabilities `[B, k]`."""
        chain, order = self._chain(emissions, mask)
        paths, scores = ops.kbest(*chain, k=k)
        totals = ops.log_partition(*chain).detach().nan_to_num(neginf=0)
        return paths.take_along_dim(order.argsort(1)[:, None], 2), scores - totals[:, None]

    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """`[B, T, S]`: P(tag | sequence), with zeros where the mask is False."""
        chain, order = self._chain(emissions, mask)
        return ops.marginals(*chain).take_along_dim(order.argsort(1)[..., None], 1)

    def _chain(self, emissions: Tensor, mask: Tensor | None) -> tuple[_Chain, Tensor]:
        """The arguments of the ops, with the kept positions first, and those positions `[B, T]`."""
        transitions, initial, final = self.scores()
        if emissions.ndim != 3 or emissions.shape[2] != len(initial):
            raise ValueError(
                f"emissions must have the shape [B, T, {len(initial)}], not {list(emissions.shape)}"
            )
        mask = emissions.new_ones(emissions.shape[:2]) if mask is None else mask
        if mask.shape != emissions.shape[:2]:
            raise ValueError(
                f"mask must have the shape {list(emissions.shape[:2])}, not {list(mask.shape)}"
            )
        order = (mask == 0).byte().argsort(dim=1, stable=True)
        kept_first = emissions.take_along_dim(order[..., None], 1)
        return (kept_first, transitions, initial, final, (mask != 0).sum(1)), order
