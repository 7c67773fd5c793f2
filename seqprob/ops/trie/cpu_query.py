"""Trie look-ups on the CPU.

One binary search mostly waits for memory. These advance thousands in lockstep, and each asks for
its next cache line a whole round before it needs it.
"""

import numpy as np
import torch
from numba import int32, uint32
from torch import Tensor

from seqprob.ops.trie.tables import UNSEEN, BackoffTables, Trie
from seqprob.runtime.intrinsics import SCAN_WIDTH, choose, prefetch, scan
from seqprob.runtime.jit import kernel
from seqprob.runtime.threads import even_ranges, parallel_map

_BLOCK = 4096  # searches in lockstep
_AHEAD = 24
_TASK = 1 << 15  # searches that a thread takes at a time


@kernel
def _search(
    first: np.ndarray,
    words: np.ndarray,
    contexts: np.ndarray,
    wanted: np.ndarray,
    count: int,
    rows: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Find `count` (context, word) pairs. Unsigned indices spare Numba's wrap-around checks."""
    low, span, todo = scratch[0], scratch[1], scratch[2]
    left = uint32(0)
    for j in range(count):
        context = uint32(contexts[j])
        begin = uint32(first[context])
        # Successors are distinct and sorted, so word w is among the first w + 1. With the
        # commonest words numbered first, that cuts most searches short.
        width = uint32(min(first[context + uint32(1)] - first[context], wanted[j] + 1))
        low[j], span[j] = begin, width
        wide = width > SCAN_WIDTH
        prefetch(words, begin + (width >> uint32(1)) * wide)
        todo[left] = j
        left = uint32(left + wide)
    while left:
        kept = uint32(0)
        for t in range(left):
            j = todo[t]
            half = uint32(span[j] >> uint32(1))
            middle = uint32(low[j] + half)
            begin = uint32(choose(words[middle] <= wanted[j], middle, low[j]))
            width = uint32(span[j] - half)
            low[j], span[j] = begin, width
            wide = width > SCAN_WIDTH
            prefetch(words, begin + (width >> uint32(1)) * wide)
            todo[kept] = j
            kept = uint32(kept + wide)
        left = kept
    for j in range(count):
        ahead = uint32(min(j + _AHEAD, count - 1))
        prefetch(words, low[ahead] + span[ahead] - 1)  # a scan may cross into a second line
        place = scan(words, low[j], span[j], wanted[j])
        rows[j] = int32(low[j] + place) | -int32(place == SCAN_WIDTH)


@kernel
def _find(
    first: np.ndarray, words: np.ndarray, contexts: np.ndarray, wanted: np.ndarray, out: np.ndarray
) -> None:
    size = min(_BLOCK, len(out))
    scratch, work = np.empty((3, size), np.uint32), np.empty((4, size), np.int32)
    for begin in range(0, len(out), _BLOCK):
        count = 0
        for j in range(min(_BLOCK, len(out) - begin)):
            out[begin + j] = context = contexts[begin + j]
            work[0, count], work[1, count], work[2, count] = context, wanted[begin + j], j
            prefetch(first, max(context, 0))
            count += context >= 0
        _search(first, words, work[0], work[1], count, work[3], scratch)
        for j in range(count):
            out[begin + work[2, j]] = work[3, j]


def find(trie: Trie, contexts: Tensor, words: Tensor) -> Tensor:
    out = np.empty(len(contexts), np.int32)
    arrays = trie.first.numpy(), trie.words.numpy()
    queries = contexts.numpy(), words.numpy(), out
    parallel_map(
        lambda span: _find(*arrays, *(part[span[0] : span[1]] for part in queries)),
        even_ranges(len(out), _TASK),
    )
    return torch.from_numpy(out)


@kernel
def _score(
    order: int,
    first: np.ndarray,
    words: np.ndarray,
    log_probs: np.ndarray,
    backoffs: np.ndarray,
    prob_book: np.ndarray | None,
    backoff_book: np.ndarray | None,
    ids: np.ndarray,
    offsets: np.ndarray,
    bos: int,
    eos: int,
    begin: int,
    end: int,
    out: np.ndarray,
    out_orders: np.ndarray,
) -> None:
    """Score the events `begin:end`, in blocks that re-read the `order - 1` events before them."""
    size = min(_BLOCK, end - begin) + order + 1
    scratch, work = np.empty((3, size), np.uint32), np.empty((10, size), np.int32)
    target, goes_on, best, matched = work[0], work[1], work[2], work[3]  # by event
    events, contexts, wanted, rows = work[4], work[5], work[6], work[7]  # by search
    failed_events, failed_contexts = work[8], work[9]
    penalty = np.empty(size, np.float32)
    for block in range(begin, end, _BLOCK):
        lead = max(block - order + 1, 0)
        n = min(block + _BLOCK, end) - lead
        sentence, beyond = 0, len(offsets) - 1
        while beyond - sentence > 1:
            middle = (sentence + beyond) >> 1
            if offsets[middle] + middle <= lead:
                sentence = middle
            else:
                beyond = middle
        token = lead - sentence
        context, count = (bos if token == offsets[sentence] else UNSEEN), 0
        for e in range(n):
            closes = token == offsets[sentence + 1]
            word = eos if closes else ids[token]
            target[e], goes_on[e], best[e], matched[e], penalty[e] = word, not closes, word, 1, 0
            events[count], contexts[count], wanted[count] = e, context, word
            count += context >= 0
            context = bos if closes else word
            sentence += closes
            token += not closes
        goes_on[n - 1] = False

        for length in range(2, order + 1):
            _search(first, words, contexts, wanted, count, rows, scratch)
            kept, failed, longer_follows = uint32(0), uint32(0), -int32(length < order)
            for j in range(count):
                event, row, context = uint32(events[j]), rows[j], contexts[j]
                failed_events[failed], failed_contexts[failed] = event, context
                failed = uint32(failed + (row < 0))
                # Branches here would be mispredicted half the time. A miss is all ones.
                miss = row >> 31
                best[event] = max(best[event], row)
                matched[event] = max(matched[event], length | miss)
                events[kept], contexts[kept] = event + 1, row
                wanted[kept] = target[event + uint32(1)]
                kept = uint32(kept + (goes_on[event] & ~miss))
                prefetch(first, row & ~miss & longer_follows)
                prefetch(backoffs, context & miss)
                prefetch(log_probs, best[event] & (miss | ~longer_follows))
            # A pruned model can list hw and not h'w. A match then voids the back-offs so far.
            for j in range(n):
                penalty[j] = 0 if matched[j] == length else penalty[j]
            for j in range(failed):
                stored = backoffs[uint32(failed_contexts[j])]
                if backoff_book is None:
                    penalty[uint32(failed_events[j])] += stored
                else:
                    penalty[uint32(failed_events[j])] += backoff_book[length - 2, stored]
            count = kept

        for e in range(block - lead, n):
            prefetch(log_probs, best[e])
        for e in range(block - lead, n):
            stored = log_probs[uint32(best[e])]
            if prob_book is None:
                out[lead + e] = stored + penalty[e]
            else:
                out[lead + e] = prob_book[matched[e] - 1, stored] + penalty[e]
            out_orders[lead + e] = matched[e]


def score(
    tables: BackoffTables, ids: Tensor, offsets: Tensor, bos: int, eos: int
) -> tuple[Tensor, Tensor]:
    trie, log_probs, backoffs = tables
    tensors = (
        *(trie.first, trie.words, log_probs.data, backoffs.data),
        *(log_probs.codebook, backoffs.codebook, ids, offsets),
    )
    arrays = [None if tensor is None else tensor.numpy() for tensor in tensors]
    size = ids.shape[0] + offsets.shape[0] - 1
    out, orders = np.empty(size, np.float32), np.empty(size, np.uint8)
    parallel_map(
        lambda span: _score(trie.order, *arrays, bos, eos, *span, out, orders),
        even_ranges(size, _TASK),
    )
    return torch.from_numpy(out), torch.from_numpy(orders)
