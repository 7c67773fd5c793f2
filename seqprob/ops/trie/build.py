"""Making tries: from text, from listed n-grams, and from other tries."""

from collections.abc import Sequence

import torch
from torch import Tensor

from seqprob.ops.segments import repeat
from seqprob.ops.trie.backends import primitive
from seqprob.ops.trie.query import find
from seqprob.ops.trie.tables import MAX_ROWS, UNSEEN, Trie
from seqprob.runtime import memory
from seqprob.runtime.threads import parallel_map

_KERNEL_SIZE = 1 << 17  # below this, the reference is done before a kernel would have loaded


def count(stream: Tensor, size: int, order: int, eos: int) -> tuple[Trie, Tensor]:
    """The n-grams of a text, and their int32 counts `[R]`.

    Args:
        stream: `[N]`, int32: ids below `size`, with `eos` closing every sentence.
        size: The number of words. Each gets a unigram row, seen or not.
        order: The greatest length.
        eos: No n-gram continues past this word.
    """
    if len(stream) > MAX_ROWS:
        raise ValueError(f"{len(stream):,} tokens are more than the limit of {MAX_ROWS:,}")
    unigrams = torch.bincount(stream, minlength=size).int()
    count_levels = primitive("count_levels", stream.device, len(stream) > _KERNEL_SIZE)
    words, counts, fanouts = count_levels(stream, unigrams, order, eos)
    trie = Trie.from_levels([_all_words(size, stream.device), *words], fanouts)
    del words, fanouts
    return trie, memory.concatenate([unigrams, *counts])


def from_ngrams(ngrams: Sequence[Tensor], size: int) -> tuple[Trie, list[Tensor]]:
    """A trie of the given n-grams and all their prefixes, and the rows of the given ones.

    Args:
        ngrams: For n from 1 up, int32 words `[n, N_n]`: an n-gram is a column.
        size: The number of words.
    """
    words, fanouts = [_all_words(size, ngrams[0].device)], []
    rows, start = [ngrams[0][0]], size
    prefixes = memory.concatenate([level[0] for level in ngrams])[len(rows[0]) :]
    for n in range(1, len(ngrams)):
        nth_words = memory.concatenate([level[n] for level in ngrams[n:]])
        level, fanout, places = _unique_pairs(prefixes, nth_words, len(words[-1]))
        complete = ngrams[n].shape[1]
        rows.append(places[:complete] + start)
        prefixes, start = places[complete:], start + len(level)
        words.append(level)
        fanouts.append(fanout)
    return Trie.from_levels(words, fanouts), rows


def merge(
    tries: Sequence[Trie], word_maps: Sequence[Tensor], size: int
) -> tuple[Trie, list[Tensor]]:
    """The union of tries, and where each one's rows went.

    Args:
        tries: Of any orders.
        word_maps: For each trie, int32: its words' ids in the union.
        size: The number of words in the union.
    """
    words, fanouts, start = [_all_words(size, tries[0].device)], [], size
    places = dict(enumerate(word_maps))  # of each trie's last level, within the union's
    rows = [[word_map] for word_map in word_maps]
    for order in range(2, max(trie.order for trie in tries) + 1):
        parents, last_words = {}, []
        for i, trie in enumerate(tries):
            if trie.order >= order:
                level, sizes = trie.successors(trie.level(order - 1))
                parents[i] = repeat(places[i], sizes)
                last_words.append(memory.gather(word_maps[i], trie.words[level]))
        merged, fanout, all_places = _unique_pairs(
            torch.cat(list(parents.values())), torch.cat(last_words), len(words[-1])
        )
        places = dict(zip(parents, all_places.split(list(map(len, last_words))), strict=True))
        for i, own in places.items():
            rows[i].append(own + start)
        start += len(merged)
        words.append(merged)
        fanouts.append(fanout)
    return Trie.from_levels(words, fanouts), [torch.cat(levels) for levels in rows]


def suffix_rows(trie: Trie) -> Tensor:
    """`[R]`, int32: the row of each n-gram without its first word, or `UNSEEN`."""
    suffixes = memory.empty(len(trie), torch.int32, trie.device)
    suffixes[: trie.size] = UNSEEN

    def link(contexts: slice) -> None:
        rows, fanouts = trie.successors(contexts)
        if contexts.start < trie.size:
            suffixes[rows] = trie.words[rows]
        else:
            suffixes[rows] = find(trie, repeat(suffixes[contexts], fanouts), trie.words[rows])

    for order in range(2, trie.order + 1):
        parallel_map(link, trie.context_chunks(order), trie.device)
    return suffixes


def _all_words(size: int, device: torch.device) -> Tensor:
    return torch.arange(size, dtype=torch.int32, device=device)


def _unique_pairs(parents: Tensor, words: Tensor, parent_count: int) -> tuple[Tensor, ...]:
    if len(words) > MAX_ROWS:
        raise ValueError(f"{len(words):,} n-grams are more than the limit of {MAX_ROWS:,}")
    run = primitive("unique_pairs", words.device, len(words) > _KERNEL_SIZE)
    return run(parents, words, parent_count)
