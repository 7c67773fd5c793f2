"""Training text as rows of bounded length."""

import torch

from seqprob.data import Packed, Vocabulary
from seqprob.ops.segments import offsets_of, ranges, repeat

_CUT_EVERY = 32


def opening_id(vocabulary: Vocabulary, bos: bool) -> int:
    """The network's first input. `</s>`, which no word follows, stands for an unknown past."""
    return vocabulary.bos_id if bos else vocabulary.eos_id


def windows(
    sentences: Packed, vocabulary: Vocabulary, width: int, cut_some: bool = False
) -> Packed:
    """Rows of an opening id and then at most `width` events. Each event is in one row.

    A longer sentence is cut into equal parts. With `cut_some`, so is one short sentence in 32,
    for the model to learn what to predict without `<s>`.
    """
    lengths = sentences.lengths + 1
    parts = (lengths + width - 1) // width
    if cut_some:
        chosen = slice(_CUT_EVERY - 1, None, _CUT_EVERY)
        parts[chosen] = parts[chosen].clamp(min=2).minimum(lengths[chosen])
    part = ranges(torch.zeros_like(parts), parts)
    starts = repeat(sentences.event_offsets[:-1], parts)
    starts += part * repeat(lengths, parts) // repeat(parts, parts)
    sizes = starts.diff(append=sentences.event_offsets[-1:]) + 1
    ids, offsets = sentences.events(vocabulary.eos_id)[ranges(starts - 1, sizes)], offsets_of(sizes)
    ids[offsets[:-1]] = opening_id(vocabulary, bos=False)
    ids[offsets[:-1][part == 0]] = opening_id(vocabulary, bos=True)
    return Packed(ids, offsets)
