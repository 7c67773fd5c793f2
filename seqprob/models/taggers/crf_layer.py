"""A linear-chain CRF as a layer (Lafferty, McCallum and Pereira 2001)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from seqprob import ops
from seqprob.evaluation.tag_spans import are_span_tags
from seqprob.models.taggers.spans import Constraints, span_constraints
from seqprob.ops.chain.arguments import reads_values
from seqprob.runtime.checks import check_integer

_Chain = tuple[Tensor, Tensor, Tensor, Tensor, Tensor | None]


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
        paths = tags if order is None else tags.gather(1, order)
        log_probs = ops.log_likelihood(*chain, paths=paths)
        if reads_values(log_probs) and -math.inf in (scores := log_probs.tolist()):
            raise ValueError(
                f"the tags of sequence {scores.index(-math.inf)} are forbidden; if spans may start "
                "with I-, as in IOB1, give the number of tags instead of their names"
            )
        return log_probs

    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """`[B, T]`: the likeliest tags, with -1 where the mask is False."""
        chain, order = self._chain(emissions, mask)
        return _put_back(ops.viterbi(*chain).paths, order, 1)

    def kbest(
        self, emissions: Tensor, mask: Tensor | None = None, k: int = 5
    ) -> tuple[Tensor, Tensor]:
        """The k likeliest sequences of tags `[B, k, T]`, and their log-probabilities `[B, k]`."""
        chain, order = self._chain(emissions, mask)
        paths, scores = ops.kbest(*chain, k=k)
        totals = ops.log_partition(*chain).detach().nan_to_num(neginf=0)
        return _put_back(paths, order, 2), scores - totals[:, None]

    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """`[B, T, S]`: P(tag | sequence), with zeros where the mask is False."""
        chain, order = self._chain(emissions, mask)
        return _put_back(ops.marginals(*chain), order, 1)

    def _chain(self, emissions: Tensor, mask: Tensor | None) -> tuple[_Chain, Tensor | None]:
        """The arguments of the ops, with the kept positions first, and those positions `[B, T]`.

        The positions are None where none had to move.
        """
        transitions, initial, final = self.scores()
        if emissions.ndim != 3 or emissions.shape[2] != len(initial):
            raise ValueError(
                f"emissions must have the shape [B, T, {len(initial)}], not {list(emissions.shape)}"
            )
        if mask is None:
            return (emissions, transitions, initial, final, None), None
        if mask.shape != emissions.shape[:2]:
            raise ValueError(
                f"mask must have the shape {list(emissions.shape[:2])}, not {list(mask.shape)}"
            )
        kept, order = mask.bool(), None
        if not reads_values(kept) or (kept[:, 1:] > kept[:, :-1]).any():
            order = (~kept).byte().argsort(dim=1, stable=True)
            emissions = emissions.gather(1, order[..., None].expand_as(emissions))
        return (emissions, transitions, initial, final, kept.sum(1)), order


def _put_back(values: Tensor, order: Tensor | None, dim: int) -> Tensor:
    """Undo the move of the kept positions, which lie along `dim`."""
    if order is None:
        return values
    places = order.argsort(1)
    return values.take_along_dim(places if values.ndim == 2 else places.unsqueeze(3 - dim), dim)
