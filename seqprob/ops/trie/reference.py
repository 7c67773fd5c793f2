"""The trie's primitives in plain torch, for any device. The kernels take the same arguments."""

import torch
from torch import Tensor

from seqprob.ops.segments import owners, ranges, with_markers
from seqprob.ops.trie.tables import UNSEEN, BackoffTables, Trie


def unique_pairs(
    parents: Tensor, words: Tensor, parent_count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Sort the distinct (parent, word) pairs.

    Returns their words, how many each parent has, and each given pair's place among them.
    """
    keys, places = torch.unique(parents.long() << 31 | words, return_inverse=True)
    fanouts = torch.bincount(keys >> 31, minlength=parent_count)
    return (keys & (2**31 - 1)).int(), fanouts.int(), places.int()


def count_levels(
    stream: Tensor, unigrams: Tensor, order: int, eos: int
) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
    """For orders 2 and up: the last words, the counts, and the fan-outs of the order below."""
    words, counts, fanouts, parent_count = [], [], [], len(unigrams)
    ends, rows = torch.arange(len(stream), device=stream.device), stream
    for _ in range(order - 1):
        goes_on = stream[ends] != eos
        ends = ends[goes_on] + 1
        level, fanout, rows = unique_pairs(rows[goes_on], stream[ends], parent_count)
        words.append(level)
        counts.append(torch.bincount(rows, minlength=len(level)).int())
        fanouts.append(fanout)
        parent_count = len(level)
    return words, counts, fanouts


def find(trie: Trie, contexts: Tensor, words: Tensor) -> Tensor:
    at = contexts.clamp(min=0)
    low = trie.first[at]
    span = (trie.first[at + 1] - low).where(contexts >= 0, 0)
    low, listed = low.clamp(max=len(trie) - 1), span > 0
    # A fixed number of steps, so that the device is never asked whether it is done.
    for _ in range(len(trie).bit_length()):
        half = span >> 1
        low = low + half * (trie.words[low + half] <= words)
        span = span - half
    return low.where(listed & (trie.words[low] == words), contexts.clamp(max=UNSEEN))


def score(
    tables: BackoffTables, ids: Tensor, offsets: Tensor, bos: int, eos: int
) -> tuple[Tensor, Tensor]:
    words, opens = events_and_openings(ids, offsets, eos)
    log_probs, orders = tables.log_probs.at(1, words), torch.ones_like(words, dtype=torch.uint8)
    contexts = words.roll(1).masked_fill(opens, bos)
    for order in tables.orders()[1:]:
        rows = find(tables.trie, contexts, words)
        backoffs = tables.backoffs.at(order - 1, contexts.clamp(min=0)).where(contexts >= 0, 0)
        log_probs = tables.log_probs.at(order, rows).where(rows >= 0, log_probs + backoffs)
        orders = orders.masked_fill(rows >= 0, order)
        contexts = rows.roll(1).masked_fill(opens, UNSEEN)
    return log_probs, orders


def events_and_openings(ids: Tensor, offsets: Tensor, eos: int) -> tuple[Tensor, Tensor]:
    """The word that each event predicts, and whether the event is its sentence's first."""
    words = with_markers(ids, offsets, None, eos)
    firsts = offsets[:-1] + torch.arange(len(offsets) - 1, device=ids.device)
    return words, torch.zeros_like(words, dtype=torch.bool).index_fill_(0, firsts, True)


def write_successors(
    tables: BackoffTables, order: int, contexts: Tensor, shifts: Tensor, out: Tensor
) -> None:
    """Set `out[b, w]` to `shifts[b]` + the log-probability of each listed w after `contexts[b]`."""
    at = contexts.clamp(min=0)
    low = tables.trie.first[at].long()
    fanouts = (tables.trie.first[at + 1] - low).where(contexts >= 0, 0)
    rows, batch = ranges(low, fanouts), owners(fanouts)
    out[batch, tables.trie.words[rows]] = tables.log_probs.at(order, rows) + shifts[batch]
