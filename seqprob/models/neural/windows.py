"""Text as rows for the network: an opening id, and then the events that it is to predict."""

import torch
from torch import Tensor

from seqprob.data import Packed, Vocabulary
from seqprob.ops.segments import offsets_of, places_within, ranges, repeat

_CUT_EVERY_SENTENCES, _CUT_EVERY_PASSAGES = 32, 8


def opening_id(vocabulary: Vocabulary, bos: bool) -> int:
    """The network's first input. `</s>`, which no word follows, stands for an unknown past."""
    return vocabulary.bos_id if bos else vocabulary.eos_id


def rows_from(sentences: Packed, vocabulary: Vocabulary, starts: Tensor) -> Packed:
    """The events, cut before each of the rising `starts`, of which the first is 0."""
    sizes = starts.diff(append=sentences.event_offsets[-1:]) + 1
    ids, offsets = sentences.events(vocabulary.eos_id)[ranges(starts - 1, sizes)], offsets_of(sizes)
    inside = ~torch.isin(starts, sentences.event_offsets)
    ids[offsets[:-1]] = opening_id(vocabulary, bos=True)
    ids[offsets[:-1][inside]] = opening_id(vocabulary, bos=False)
    return Packed(ids, offsets)


def windows(
    sentences: Packed, vocabulary: Vocabulary, width: int, cut_some: bool = False
) -> Packed:
    """Rows of at most `width` events of one sentence. Each event is in one row.

    A longer sentence is cut into equal parts. With `cut_some`, so is one short sentence in 32,
    for the model to learn what to predict without `<s>`.
    """
    lengths = sentences.lengths + 1
    parts = (lengths + width - 1) // width
    if cut_some:
        chosen = slice(_CUT_EVERY_SENTENCES - 1, None, _CUT_EVERY_SENTENCES)
        parts[chosen] = parts[chosen].clamp(min=2).minimum(lengths[chosen])
    starts = repeat(sentences.event_offsets[:-1], parts)
    starts += places_within(parts) * repeat(lengths, parts) // repeat(parts, parts)
    return rows_from(sentences, vocabulary, starts)


def passages(
    sentences: Packed, vocabulary: Vocabulary, width: int, cut_some: bool = False
) -> Packed:
    """Rows of whole documents, or of about `width` events of a longer one.

    A cut falls between sentences where one is near. With `cut_some`, one in 8 does not.
    """
    offsets = sentences.event_offsets
    documents = offsets[sentences.document_offsets]
    cuts = (documents.diff() - 1) // width
    marks = repeat(documents[:-1], cuts) + ranges(torch.ones_like(cuts), cuts) * width
    earlier = offsets[torch.searchsorted(offsets, marks, right=True) - 1]
    near = marks - earlier <= width // 2
    if cut_some:
        near[_CUT_EVERY_PASSAGES - 1 :: _CUT_EVERY_PASSAGES] = False
    starts = torch.cat([documents[:-1], earlier.where(near, marks)]).sort().values
    return rows_from(sentences, vocabulary, starts)
