"""Which class each word is in, and its share of that class."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from seqprob.data import BOS, EOS, UNK, Packed, Vocabulary
from seqprob.data.tag_counts import TagCounts
from seqprob.models.rare_words import novel_counts, seen_once
from seqprob.ops.exchange import exchange_classes
from seqprob.runtime import memory

RESERVED = (UNK, BOS, EOS)
"""The names of the classes 0, 1 and 2, which are those of `Vocabulary.special_ids`."""

_UNKNOWN = RESERVED.index(UNK)
_MEMBER_PRIORS = (0, 1, 2, 4, 8)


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
    fixed = vocabulary.special_ids
    labels = exchange_classes(stream, classes, fixed=fixed, size=len(vocabulary), sweeps=sweeps)
    return labels.clamp(min=_UNKNOWN)


def commonest_tags(sentences: Packed, words: list[str]) -> dict[str, str]:
    """For each of `words` that the tagged sentences hold, its commonest tag."""
    counts = TagCounts.of(sentences, len(words))
    seen = counts.first.diff().nonzero()[:, 0]
    pairs = zip(seen.tolist(), counts.commonest(seen).tolist(), strict=True)
    return {words[id_]: sentences.tag_names[tag] for id_, tag in pairs}


def assign(
    given: Mapping[str, str], counts: Tensor, vocabulary: Vocabulary
) -> tuple[Tensor, Vocabulary]:
    """`[V]` classes as `given` names them, and those names.

    The class that is given to `<unk>` becomes the reserved one. A word that is not listed has a
    class of its own or, if `counts[V]` has it once or never, joins `<unk>`.
    """
    spelled = dict(zip(vocabulary.tokenizer.normalize(list(given)), given.values(), strict=True))
    spelled |= given  # of several spellings, the vocabulary's own decides
    labels = list(map(spelled.get, vocabulary.words))
    of_unknown = spelled.get(UNK, labels[vocabulary.unk_id])
    specials = vocabulary.special_ids
    for id_ in specials:
        labels[id_] = None
    used = dict.fromkeys(label for label in labels if label is not None)
    if not used:
        first = next(iter(given), "")
        raise ValueError(f"no word that the classes list, such as {first!r}, is in the vocabulary")
    if BOS in used or EOS in used:
        raise ValueError(f"{BOS} and {EOS} are classes of their own, which no word can join")
    names = [*RESERVED, *(label for label in used if label not in (UNK, of_unknown))]
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(names)}
    classes = torch.tensor([numbers.get(label, _UNKNOWN) for label in labels])
    classes[specials] = torch.arange(len(RESERVED))
    for id_ in (counts > 1).nonzero()[:, 0].tolist():
        if labels[id_] is None and id_ not in specials:
            name = vocabulary.words[id_]
            while name in numbers:
                name += "'"
            classes[id_] = numbers[name] = len(names)
            names.append(name)
    return classes.to(counts.device), Vocabulary(names)


def with_unknown_words(train: Packed, counts: Tensor, vocabulary: Vocabulary) -> Packed:
    """The text with `<unk>` for every second word seen once.

    Where given classes hold the rare words too, nothing else shows where unknown words stand.
    """
    places = memory.gather(seen_once(counts, vocabulary), train.ids).nonzero()[1::2, 0]
    return replace(train, ids=train.ids.index_fill(0, places, vocabulary.unk_id))


def fit_members(
    word_classes: Tensor, counts: Tensor, vocabulary: Vocabulary, valid: Packed | None
) -> tuple[Tensor, int]:
    """`member_log_probs` for new text, and the count that `valid` chose to add to the words.

    Words come in bursts, so their counts differ more than their probabilities do.
    """
    expected, seen = counts + novel_counts(counts, vocabulary).double(), counts > 0

    def table(prior: int) -> Tensor:
        return member_log_probs(word_classes, expected + prior * seen)

    prior = 0
    if valid is not None:
        held = valid.event_counts(len(vocabulary), vocabulary.eos_id).double()
        prior = max(
            _MEMBER_PRIORS, key=lambda n: float(held @ table(n).nan_to_num(neginf=0).double())
        )
    return table(prior), prior


def member_log_probs(word_classes: Tensor, counts: Tensor) -> Tensor:
    """`[V]`: log P(word | its class) = log N(word) / N(class), and -inf where `counts[V]` is 0."""
    counts = counts.double()
    totals = torch.bincount(word_classes, counts)[word_classes]
    return (counts / totals).where(counts > 0, 0).log().float()
