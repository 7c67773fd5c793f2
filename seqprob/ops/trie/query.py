"""Queries on a trie and on back-off tables. Callers have checked that ids are in range."""

import math

import torch
from torch import Tensor

from seqprob.ops.trie.backends import primitive
from seqprob.ops.trie.tables import TOO_LONG, UNSEEN, BackoffTables, Trie


def find(trie: Trie, contexts: Tensor, words: Tensor) -> Tensor:
    """`[N]`, int32: the row that extends each of `contexts[N]` by `words[N]`, or `UNSEEN`.

    A negative context is returned as it is.
    """
    contexts, words = contexts.int().contiguous(), words.int().contiguous()
    return primitive("find", trie.device)(trie, contexts, words) if len(words) else contexts


def score(
    tables: BackoffTables, ids: Tensor, offsets: Tensor, bos: int | None, eos: int
) -> tuple[Tensor, Tensor]:
    """Each event's log-probability and the length of the n-gram that matched, both `[N + B]`.

    Args:
        tables: The model.
        ids: `[N]`, int32: B sentences end to end.
        offsets: `[B + 1]`, int64.
        bos: The word before each sentence, if any.
        eos: The word predicted after each.
    """
    run = primitive("score", ids.device, offsets.shape[0] > 1)
    return run(tables, ids.contiguous(), offsets.contiguous(), UNSEEN if bos is None else bos, eos)


def score_ngrams(tables: BackoffTables, ngrams: Tensor) -> Tensor:
    """`[N]`: log P(last word | the others) for `ngrams[N, n]`, listed or not."""
    count, length = ngrams.shape
    offsets = torch.arange(count + 1, device=ngrams.device) * length
    log_probs, _ = score(tables, ngrams.int().reshape(-1), offsets, None, 0)
    return log_probs.view(count, length + 1)[:, -2]


def start(trie: Trie, batch_size: int, bos: int | None) -> Tensor:
    """`[B, order - 1]` empty histories. Column k is the row of a history's last k + 1 words."""
    histories = trie.words.new_full((batch_size, trie.order - 1), TOO_LONG)
    if bos is not None:
        histories[:, :1] = bos
    return histories


def advance(trie: Trie, histories: Tensor, words: Tensor) -> Tensor:
    """The histories after `words[B]`."""
    if trie.order == 1:
        return histories
    contexts, words = histories[:, :-1], words.int()[:, None]
    longer = find(trie, contexts.reshape(-1), words.expand_as(contexts).reshape(-1))
    return torch.cat([words, longer.view_as(contexts)], 1)


def next_log_probs(
    tables: BackoffTables, histories: Tensor, size: int, factor: float = 1
) -> Tensor:
    """`[B, size]`: log P(word | history). Each step of backing off also costs `factor`."""
    shifts = [histories.new_zeros(len(histories), dtype=torch.float32)]
    contexts = histories.T.contiguous()
    for length in reversed(tables.orders()[:-1]):
        rows = contexts[length - 1]
        backoffs = tables.backoffs.at(length, rows.clamp(min=0)).where(rows >= 0, 0)
        if factor != 1:
            backoffs = backoffs + math.log(factor) * (rows != TOO_LONG)
        shifts.append(shifts[-1] + backoffs)
    out = tables.log_probs.at(1, slice(size)) + shifts.pop()[:, None]
    write = primitive("write_successors", out.device, len(out) > 0)
    for order, rows in enumerate(contexts, 2):
        write(tables, order, rows, shifts.pop(), out)
    return out
