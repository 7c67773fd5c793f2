"""Queries on a trie and on back-off tables. Callers have checked that ids are in range."""

import torch
from torch import Tensor
from torch.nn import functional as F

from seqprob.ops.trie.backends import primitive
from seqprob.ops.trie.tables import TOO_LONG, UNSEEN, BackoffTables, Trie
from seqprob.runtime.startup import kernel_pays


def _worth_a_kernel(searched: Tensor) -> bool:
    return not searched.is_cpu or kernel_pays(2e-3 + 1e-6 * searched.shape[0])


def find(trie: Trie, contexts: Tensor, words: Tensor, repeated: bool = False) -> Tensor:
    """`[N]`, int32: the row that extends each of `contexts[N]` by `words[N]`, or `UNSEEN`.

    A negative context is returned as it is. `repeated` says that many calls will follow, so that
    even a small one should load the kernel.
    """
    contexts, words = contexts.int().contiguous(), words.int().contiguous()
    if not words.shape[0]:
        return contexts
    return primitive("find", trie.device, repeated or _worth_a_kernel(words))(trie, contexts, words)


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
    run = primitive("score", ids.device, offsets.shape[0] > 1 and _worth_a_kernel(ids))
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


def histories_after(trie: Trie, ids: Tensor, offsets: Tensor, bos: int | None) -> Tensor:
    """The histories after B sentences, given as `score` takes them."""
    size, width = offsets.shape[0] - 1, trie.order - 1
    places = offsets[1:, None] + torch.arange(1 - width, 1, device=ids.device)
    depths = places - offsets[:-1, None]  # 1 at a sentence's first word
    words = F.pad(ids, (1, 0))[places.clamp(min=0)]
    if bos is not None:
        words = words.masked_fill(depths == 0, bos)
    rows = words.masked_fill(depths < int(bos is None), TOO_LONG)
    columns = [rows[:, -1:]]
    for length in range(1, width):
        found = find(trie, rows[:, :-1].reshape(-1), words[:, length:].reshape(-1), True)
        rows = found.view(size, width - length)
        columns.append(rows[:, -1:])
    return torch.cat(columns, 1).int()


def advance(trie: Trie, histories: Tensor, words: Tensor) -> Tensor:
    """The histories after `words[B]`."""
    if trie.order == 1:
        return histories
    contexts, words = histories[:, :-1], words.int()[:, None]
    longer = find(trie, contexts.reshape(-1), words.expand_as(contexts).reshape(-1), True)
    return torch.cat([words, longer.view_as(contexts)], 1)
