"""Sentences of ids, laid end to end. Models fit and score this form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from seqprob.ops.segments import (
    offsets_of,
    owners,
    pad,
    places_within,
    ranges,
    repeat,
    with_markers,
)
from seqprob.runtime import memory
from seqprob.runtime.checks import check_number
from seqprob.runtime.threads import weighted_ranges


def held_out_mask(document_offsets: Tensor, fraction: float) -> Tensor:
    """Mark about `fraction` of the sentences, in whole documents or long blocks, evenly spread.

    Neighbouring sentences share words, so a shuffled split would flatter every model.
    """
    check_number("the held-out fraction", fraction, 0, 1)
    sentences, smaller = int(document_offsets[-1]), min(fraction, 1 - fraction)
    sizes = document_offsets.diff().cpu()
    if len(sizes) * smaller >= 2 and sizes.max() <= sentences * smaller:
        held = (torch.arange(len(sizes) + 1, dtype=torch.float64) * fraction).round().diff() > 0
    else:
        total = min(max(round(sentences * fraction), 1), max(sentences - 1, 0))
        blocks = max(2, min(10, total // 200))
        shares = torch.arange(blocks + 1)[:, None] * torch.tensor([sentences - total, total])
        sizes = (shares // blocks).diff(dim=0).flatten()
        held = torch.tensor([False, True]).repeat(blocks)
    return repeat(held, sizes).to(document_offsets.device)


@dataclass(frozen=True)
class Packed:
    """B sentences with N tokens in all, and no `<s>` or `</s>`.

    A sentence of n tokens has n + 1 *events*, the last being its end. Per-event values lie end to
    end too, in a vector `[N + B]`.

    Attributes:
        ids: `[N]`, int32.
        offsets: `[B + 1]`, int64. Sentence i is `ids[offsets[i]:offsets[i + 1]]`.
        tags: `[N]`, int32 indices into `tag_names`, if the sentences are tagged.
        documents: `[B]`, int64: a number that changes where a document starts. None stands for
            one document.
    """

    ids: Tensor
    offsets: Tensor
    tags: Tensor | None = None
    tag_names: tuple[str, ...] = ()
    documents: Tensor | None = None

    @classmethod
    def from_padded(cls, ids: Tensor, lengths: Tensor) -> Self:
        """From `ids[B, T]` and `lengths[B]`. The padding is never read."""
        starts = torch.arange(len(ids), device=ids.device) * ids.shape[1]
        return cls(ids.reshape(-1).index_select(0, ranges(starts, lengths)), offsets_of(lengths))

    @classmethod
    def concatenate(cls, parts: Sequence["Packed"]) -> "Packed":
        """Join parts whose ids, and tags and documents if any, already mean the same."""
        if len(parts) == 1:
            return parts[0]
        tags = [part.tags for part in parts if part.tags is not None]
        numbered = any(part.documents is not None for part in parts)
        return cls(
            memory.concatenate([part.ids for part in parts]),
            offsets_of(torch.cat([part.lengths for part in parts])),
            torch.cat(tags) if tags else None,
            parts[0].tag_names,
            torch.cat([part._document_numbers() for part in parts]) if numbered else None,
        )

    def __len__(self) -> int:
        return self.offsets.shape[0] - 1

    @property
    def lengths(self) -> Tensor:
        return self.offsets.diff()

    @property
    def event_count(self) -> int:
        return self.ids.shape[0] + len(self)

    @property
    def event_offsets(self) -> Tensor:
        """`[B + 1]`: where each sentence's events start."""
        return self.offsets + torch.arange(len(self.offsets), device=self.offsets.device)

    @property
    def document_starts(self) -> Tensor:
        """`[B]`: whether each sentence is the first of its document here."""
        numbers = self._document_numbers()
        return numbers.diff(prepend=numbers[:1] - 1) != 0

    @property
    def document_offsets(self) -> Tensor:
        """`[documents + 1]`, in sentences."""
        return torch.cat(
            [self.document_starts.nonzero()[:, 0], self.offsets.new_tensor([len(self)])]
        )

    def _document_numbers(self) -> Tensor:
        return self.offsets.new_zeros(len(self)) if self.documents is None else self.documents

    def _documents_of(self, sentences: Tensor | slice) -> Tensor | None:
        return None if self.documents is None else self.documents[sentences]

    def require_tags(self) -> Tensor:
        """`tags`, or a `ValueError` if there are none."""
        if self.tags is None:
            raise ValueError(
                "the sentences have no tags; give lists of (word, tag), or read a file with tags="
            )
        return self.tags

    def to(self, device: torch.device) -> Self:
        if self.ids.device == device:
            return self
        tags, documents = (t if t is None else t.to(device) for t in (self.tags, self.documents))
        ids, offsets = self.ids.to(device), self.offsets.to(device)
        return replace(self, ids=ids, offsets=offsets, tags=tags, documents=documents)

    def select(self, sentences: Tensor) -> Self:
        """The sentences with these indices, in that order."""
        starts = self.offsets[sentences]
        chosen = self._spans(starts, self.offsets[sentences + 1] - starts)
        return replace(chosen, documents=self._documents_of(sentences))

    def take_tokens(
        self, tokens: Tensor | slice, offsets: Tensor, documents: Tensor | None = None
    ) -> Self:
        """New sentences, given by `offsets`, made of the chosen tokens."""
        tags = None if self.tags is None else self.tags[tokens]
        return replace(self, ids=self.ids[tokens], offsets=offsets, tags=tags, documents=documents)

    def without_edge(self, markers: list[int], opening: bool) -> Self:
        """Without each sentence's first token, or else its last, where that is a marker."""
        if not len(self.ids):
            return self
        starts, lengths = self.offsets[:-1], self.lengths
        edges = self.ids[(starts if opening else starts + lengths - 1).clamp(0, len(self.ids) - 1)]
        marked = ((lengths > 0) & torch.isin(edges, edges.new_tensor(markers))).long()
        return self._spans(starts + marked * opening, lengths - marked)

    def tails(self, length: int) -> Self:
        """At most this many tokens from the end of each sentence."""
        lengths = self.lengths.clamp(max=length)
        return self._spans(self.offsets[1:] - lengths, lengths)

    def _spans(self, starts: Tensor, lengths: Tensor) -> Self:
        return self.take_tokens(ranges(starts, lengths), offsets_of(lengths), self.documents)

    def pieces(self, events: int) -> Iterator[Self]:
        """Consecutive runs of whole sentences, each with about this many events."""
        for begin, end in weighted_ranges(self.event_offsets.cpu().numpy(), events):
            offsets = self.offsets[begin : end + 1]
            tokens = slice(int(offsets[0]), int(offsets[-1]))
            documents = self._documents_of(slice(begin, end))
            yield self.take_tokens(tokens, offsets - offsets[0], documents)

    def wrapped(self, width: int = 1000) -> Self:
        """With long sentences cut every `width` tokens, so that one line can be `split`."""
        parts = ((self.lengths + width - 1) // width).clamp(min=1)
        starts = repeat(self.offsets[:-1], parts) + places_within(parts) * width
        offsets = torch.cat([starts, self.offsets[-1:]])
        return replace(self, offsets=offsets, documents=self._documents_of(owners(parts)))

    def split(self, fraction: float) -> tuple[Self, Self]:
        """(the rest, about `fraction` of the sentences in long blocks). A gap ends a document."""
        held = self._held_out_mask(fraction)
        return self._keep(~held), self._keep(held)

    def held_out(self, fraction: float) -> Self:
        """The second half of `split`, without copying the rest."""
        return self._keep(self._held_out_mask(fraction))

    def _keep(self, mask: Tensor) -> Self:
        numbered = replace(self, documents=(self.document_starts | ~mask).cumsum(0))
        return numbered.select(mask.nonzero()[:, 0])

    def _held_out_mask(self, fraction: float) -> Tensor:
        return held_out_mask(self.offsets.new_tensor([0, len(self)]), fraction)

    def length_batches(self, events: int, order: Tensor | None = None) -> list[Tensor]:
        """Indices of sentences of like length, in batches that pad to at most `events` events.

        A longer sentence is a batch of its own. `order[B]`, a permutation, breaks ties in length.
        """
        order = torch.arange(len(self), device=self.ids.device) if order is None else order
        lengths, ranks = self.lengths[order].sort(descending=True, stable=True)
        order, widths = order[ranks], lengths.cpu().numpy() + 1
        batches, begin = [], 0
        while begin < len(order):
            size = max(1, events // int(widths[begin]))
            batches.append(order[begin : begin + size])
            begin += size
        return batches

    def padded(self, fill: int) -> Tensor:
        """`[B, T]` int64 ids, with `fill` past each sentence's length."""
        return pad(self.ids.long(), self.lengths, None, fill)

    def pad_events(self, values: Tensor, width: int | None = None) -> Tensor:
        """Per-event values `[N + B]` as `[B, width]`, with zeros past each sentence's end."""
        return pad(values, self.lengths + 1, width, 0)

    def unpad_events(self, values: Tensor) -> Tensor:
        """The inverse of `pad_events`."""
        starts = torch.arange(len(self), device=values.device) * values.shape[1]
        return values.reshape(-1)[ranges(starts, self.lengths + 1)]

    def sum_events(self, values: Tensor) -> Tensor:
        """Each sentence's total `[B]` of per-event values, in float64 and without gradients."""
        if values.is_cpu and len(self) == 1:  # the fixed costs below would show
            return values.sum(0, keepdim=True, dtype=torch.float64)
        if values.is_cpu:
            starts = self.offsets.numpy()[:-1] + np.arange(len(self))
            return torch.from_numpy(np.add.reduceat(values.numpy(), starts, dtype=np.float64))
        totals = values.new_zeros(len(self), dtype=torch.float64)
        return totals.index_add_(0, owners(self.lengths + 1), values.double())

    def events(self, eos_id: int) -> Tensor:
        """`[N + B]`: the id that each event predicts."""
        return with_markers(self.ids, self.offsets, None, eos_id)

    def stream(self, bos_id: int, eos_id: int) -> Tensor:
        """`[N + 2B]`: the ids, with `<s>` and `</s>` around each sentence."""
        return with_markers(self.ids, self.offsets, bos_id, eos_id)

    def event_counts(self, size: int, eos_id: int) -> Tensor:
        """`[size]`: how often each id is predicted, the sentence ends included."""
        counts = torch.bincount(self.ids, minlength=size)
        counts[eos_id] += len(self)
        return counts
