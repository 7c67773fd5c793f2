"""Spans that are spelled as tags: `B-NP I-NP O`, and the IOB1, BIOES and BILOU variants."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

from seqprob.data.corpus import number_distinct

_SPAN_TAG = re.compile(r"([BIESLU])(?:[-_](.+))?")


def span_role(tag: str) -> tuple[str, str | None]:
    """A tag's place in its span, as B, I, E, S or O, and the kind of span."""
    if (match := _SPAN_TAG.fullmatch(tag)) is None:
        return "O", None
    return {"L": "E", "U": "S"}.get(match[1], match[1]), match[2] or ""


def are_span_tags(tags: Sequence[str]) -> bool:
    """Whether all these tags mark spans."""
    others = {tag for tag in tags if span_role(tag)[0] == "O"}
    return others <= {"O"} and len(others) < len(tags)


def span_counts(gold: Tensor, predicted: Tensor, offsets: Tensor, names: Sequence[str]) -> Tensor:
    """How many spans are right, predicted and real, for tags `[N]` that index `names`.

    As in conlleval, an `I` that cannot continue a span starts one.
    """
    roles, kinds = zip(*map(span_role, names), strict=True)
    kind_ids = number_distinct(kinds)[0]
    inside, opens, closes = (
        torch.tensor([r in own for r in roles]) for own in ("BIES", "BS", "ES")
    )

    def spans(tags: Tensor) -> Tensor:
        """`[N]`: at the start of each span, a code of its end and its kind; elsewhere -1."""
        kind = kind_ids[tags]
        breaks = torch.ones(len(tags) + 1, dtype=torch.bool)
        breaks[1:-1] = opens[tags[1:]] | closes[tags[:-1]] | (kind[1:] != kind[:-1])
        breaks[offsets] = True
        edges, codes = breaks.nonzero()[:, 0], torch.full((len(tags),), -1)
        codes[edges[:-1]] = edges[1:] * len(names) + kind[edges[:-1]]
        return codes.where(inside[tags], -1)

    real, found = spans(gold), spans(predicted)
    return torch.stack([(found == real) & (real >= 0), found >= 0, real >= 0]).sum(1)
