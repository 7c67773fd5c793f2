"""Cutting words at apostrophes as a treebank does: `do n't`, `John 's`, `l' eau`."""

from collections.abc import Callable
from dataclasses import replace

import torch

from seqprob.data.corpus import Corpus, merge_lists
from seqprob.data.packed import Packed
from seqprob.ops.segments import offsets_of, ranges


def _pieces(word: str, count: Callable[[str], int]) -> list[str]:
    """Cut off the commonest piece that holds the apostrophe, if it is commoner than the word."""
    plain = word.replace("’", "'")
    head, tail = plain.find("'") + 1, plain.rfind("'")
    cuts = [(head, slice(head)), (tail, slice(tail, None)), (tail - 1, slice(tail - 1, None))]
    best, cut = count(word) + count(plain), 0
    for at, piece in cuts if head else ():
        seen = count(word[piece]) + count(plain[piece])
        if 0 < at < len(word) and len(word[piece]) > 1 and seen > best:
            best, cut = seen, at
    return [word[:cut], word[cut:]] if cut else [word]


def split_clitics(corpus: Corpus, count: Callable[[str], int]) -> Corpus:
    """Untagged sentences, cut like a text in which each token occurs `count(token)` times."""
    pieces = [
        _pieces(word, count) if "'" in word or "’" in word else [word] for word in corpus.words
    ]
    (ids,), words = merge_lists([[piece for own in pieces for piece in own]])
    sizes = torch.tensor(list(map(len, pieces)), dtype=torch.int64)
    starts, sizes = offsets_of(sizes)[corpus.ids], sizes[corpus.ids]
    packed = Packed(ids[ranges(starts, sizes)], offsets_of(sizes)[corpus.offsets])
    return replace(corpus, packed=packed, words=words)
