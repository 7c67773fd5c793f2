"""What the words seen once tell about the words never seen."""

from torch import Tensor

from seqprob.data import Vocabulary


def seen_once(counts: Tensor, vocabulary: Vocabulary) -> Tensor:
    """`[V]`: which ids are ordinary words with a count of 1 in `counts[V]`."""
    once = counts == 1
    once[vocabulary.special_ids] = False
    return once


def novel_counts(counts: Tensor, vocabulary: Vocabulary) -> Tensor:
    """`[V]`: how often another text as long would hold each id in place of a word not in this one.

    In all that is the number of words seen once (Good 1953), and at least 1. The vocabulary's
    unseen words share up to half of it, at no more than 0.5 each, and `<unk>` has the rest.
    """
    total = max(int(seen_once(counts, vocabulary).sum()), 1)
    unseen = counts == 0
    unseen[[vocabulary.unk_id, vocabulary.bos_id]] = False
    novel = unseen * (0.5 * min(1, total / max(int(unseen.sum()), 1)))
    novel[vocabulary.unk_id] = total - novel.sum()
    return novel
