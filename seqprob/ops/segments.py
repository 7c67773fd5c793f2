"""Vectors that hold many sequences end to end."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from seqprob.runtime import memory


def offsets_of(lengths: Tensor) -> Tensor:
    """`[N]` lengths to the `[N + 1]` offsets at which each item starts and the last ends."""
    return torch.nn.functional.pad(lengths.cumsum(0), (1, 0))


def repeat(values: Tensor, counts: Tensor) -> Tensor:
    """`repeat_interleave`, which NumPy does several times faster on the CPU."""
    if values.is_cpu:
        return torch.from_numpy(values.numpy().repeat(counts.numpy()))
    return values.repeat_interleave(counts)


def ranges(starts: Tensor, lengths: Tensor) -> Tensor:
    """`arange(start, start + length)` for each pair, concatenated."""
    shifts = repeat(starts - (lengths.cumsum(0) - lengths), lengths)
    return shifts.add_(torch.arange(len(shifts), device=starts.device))


def owners(lengths: Tensor) -> Tensor:
    """For each element, the index of the sequence that it belongs to."""
    return repeat(torch.arange(len(lengths), device=lengths.device), lengths)


def places_within(lengths: Tensor) -> Tensor:
    """For each element, its place in its own sequence, from 0."""
    return ranges(torch.zeros_like(lengths), lengths)


def best_first_by_group(scores: Tensor, groups: Tensor) -> Tensor:
    """The order of rising `groups[N]`, and within each of falling `scores[N]`. Ties keep theirs."""
    order = scores.argsort(descending=True, stable=True)
    return order[groups[order].argsort(stable=True)]


def with_markers(ids: Tensor, offsets: Tensor, opening: int | None, closing: int) -> Tensor:
    """`ids` as int32, with `closing` after each sequence and `opening`, if given, before it."""
    extra = 1 if opening is None else 2
    bounds = offsets + extra * torch.arange(len(offsets), device=ids.device)
    out = memory.empty(len(ids) + extra * (len(offsets) - 1), torch.int32, ids.device)
    is_word = torch.ones(len(out), dtype=torch.bool, device=ids.device)
    for places, marker in ((bounds[:-1], opening), (bounds[1:] - 1, closing)):
        if marker is not None:
            out[places], is_word[places] = marker, False
    if out.is_cpu:
        out.numpy()[is_word.numpy()] = ids.numpy()
        return out
    return out.masked_scatter_(is_word, ids.int())


def pad(values: Tensor, lengths: Tensor, width: int | None, fill: int) -> Tensor:
    """`[B, width]`, by default as wide as the longest sequence. It keeps gradients."""
    if width is None:
        width = int(lengths.max()) if len(lengths) else 0
    starts = torch.arange(len(lengths), device=lengths.device) * width
    out = memory.empty(len(lengths) * width, values.dtype, values.device).fill_(fill)
    return out.scatter_(0, ranges(starts, lengths), values).view(len(lengths), width)


def split_list(items: list[Any] | Tensor, offsets: Tensor) -> list[Any]:
    """A list with an item for each element, as a list for each sequence."""
    return [items[begin:end] for begin, end in pairwise(offsets.tolist())]
