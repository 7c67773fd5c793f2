"""Which class each word is in, and its share of that class."""

import torch
from torch import Tensor

from seqprob.data import BOS, EOS, UNK, Packed, Vocabulary
from seqprob.models.rare_words import seen_once
from seqprob.ops.exchange import exchange_classes
from seqprob.runtime import memory

RESERVED = (UNK, BOS, EOS)
"""The names of the classes 0, 1 and 2."""


def special_ids(vocabulary: Vocabulary) -> list[int]:
    """The word that each of the `RESERVED` classes is named after."""
    return [vocabulary.unk_id, vocabulary.bos_id, vocabulary.eos_id]


def class_vocabulary(count: int) -> Vocabulary:
    """Names for `count` classes, the reserved ones among them."""
    return Vocabulary([*RESERVED, *map(str, range(len(RESERVED), count))])


def cluster(
    train: Packed, counts: Tensor, vocabulary: Vocabulary, classes: int, sweeps: int
) -> Tensor:
    """`[V]`: classes by the exchange algorithm, for words with `counts[V]` in `train`.

    One context is too little to place a word by. The words seen once join those never seen in
    the class of `<unk>`, and so teach the model where unknown words stand.
    """
    ids = torch.arange(len(vocabulary), dtype=torch.int32, device=counts.device)
    stand_ins = ids.masked_fill(seen_once(counts, vocabulary), vocabulary.unk_id)
    stream = memory.gather(stand_ins, train.stream(vocabulary.bos_id, vocabulary.eos_id))
    fixed = special_ids(vocabulary)
    labels = exchange_classes(stream, classes, fixed=fixed, size=len(vocabulary), sweeps=sweeps)
    return labels.clamp(min=RESERVED.index(UNK))


def member_log_probs(word_classes: Tensor, counts: Tensor) -> Tensor:
    """`[V]`: log P(word | its class) = log N(word) / N(class), and -inf where `counts[V]` is 0."""
    counts = counts.double()
    totals = torch.bincount(word_classes, counts)[word_classes]
    return (counts / totals).where(counts > 0, 0).log().float()
