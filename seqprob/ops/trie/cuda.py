"""Trie look-ups in Triton: one binary search a lane. No launcher waits for the device."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from seqprob.ops.trie.reference import events_and_openings
from seqprob.ops.trie.tables import BackoffTables, Column, Trie

BLOCK = 256


@triton.jit
def _search(first: tl.tensor, words: tl.tensor, context: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    """The row of (context, wanted), or -1. A negative context searches nothing."""
    low = tl.load(first + context, context >= 0, 0)
    span = tl.load(first + context + 1, context >= 0, 0) - low
    span = tl.minimum(span, wanted + 1)  # word w is among the first w + 1 successors
    while tl.max(span) > 1:
        half = span >> 1
        probe = tl.load(words + low + half, span > 1, 0)
        low = tl.where(probe <= wanted, low + half, low)
        span -= half
    return tl.where(tl.load(words + low, span > 0, -1) == wanted, low, -1)


@triton.jit
def _value(
    data: tl.tensor, book: tl.tensor, row: tl.tensor, mask: tl.tensor, QUANTISED: tl.constexpr
) -> tl.tensor:
    if QUANTISED:
        value = tl.load(book + tl.load(data + row, mask, 0).to(tl.int32), mask, 0.0)
    else:
        value = tl.load(data + row, mask, 0.0)
    return value


@triton.jit
def find_kernel(
    first: tl.tensor,
    words: tl.tensor,
    contexts: tl.tensor,
    wanted: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    context = tl.load(contexts + at, at < count, -1)
    row = _search(first, words, context, tl.load(wanted + at, at < count, 0))
    tl.store(out + at, tl.where(context < 0, context, row), at < count)


@triton.jit(do_not_specialize=["order", "opening"])
def extend_kernel(
    first: tl.tensor,
    words: tl.tensor,
    log_probs: tl.tensor,
    prob_book: tl.tensor,
    backoffs: tl.tensor,
    backoff_book: tl.tensor,
    targets: tl.tensor,
    opens: tl.tensor,
    shorter_rows: tl.tensor,
    rows: tl.tensor,
    out: tl.tensor,
    out_orders: tl.tensor,
    count: tl.tensor,
    order: tl.tensor,
    opening: tl.tensor,
    QUANTISED: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """One order for all events. An event's context is the shorter row that ends just before it."""
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    is_first = tl.load(opens + at, inside, 0) != 0
    context = tl.where(is_first, opening, tl.load(shorter_rows + at - 1, inside & (at > 0), -1))
    row = _search(first, words, context, tl.load(targets + at, inside, 0))
    found, missed = row >= 0, (row < 0) & (context >= 0)
    listed = _value(log_probs, prob_book, row, found, QUANTISED)
    backoff = _value(backoffs, backoff_book, context, missed, QUANTISED)
    backed_off = tl.load(out + at, missed, 0.0) + backoff
    tl.store(out + at, tl.where(found, listed, backed_off), context >= 0)
    tl.store(out_orders + at, (row * 0 + order).to(tl.uint8), found)
    tl.store(rows + at, row, inside)


@triton.jit
def successors_kernel(
    first: tl.tensor,
    words: tl.tensor,
    log_probs: tl.tensor,
    prob_book: tl.tensor,
    contexts: tl.tensor,
    shifts: tl.tensor,
    out: tl.tensor,
    size: tl.tensor,
    QUANTISED: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """One program a hypothesis."""
    hypothesis = tl.program_id(0).to(tl.int64)
    context, shift = tl.load(contexts + hypothesis), tl.load(shifts + hypothesis)
    begin = tl.load(first + context, context >= 0, 0).to(tl.int64)
    end = tl.load(first + context + 1, context >= 0, 0).to(tl.int64)
    while begin < end:
        row = begin + tl.arange(0, BLOCK)
        value = _value(log_probs, prob_book, row, row < end, QUANTISED) + shift
        tl.store(out + hypothesis * size + tl.load(words + row, row < end, 0), value, row < end)
        begin += BLOCK


def _pointers(column: Column, order: int) -> tuple[Tensor, Tensor]:
    return column.data, column.data if column.codebook is None else column.codebook[order - 1]


def find(trie: Trie, contexts: Tensor, words: Tensor) -> Tensor:
    out = torch.empty_like(contexts)
    grid = (triton.cdiv(len(out), BLOCK),)
    find_kernel[grid](trie.first, trie.words, contexts, words, out, len(out), BLOCK)
    return out


def score(
    tables: BackoffTables, ids: Tensor, offsets: Tensor, bos: int, eos: int
) -> tuple[Tensor, Tensor]:
    trie, log_probs, backoffs = tables
    words, opens = events_and_openings(ids, offsets, eos)
    out, orders = log_probs.at(1, words), torch.ones_like(words, dtype=torch.uint8)
    rows = words
    for order in tables.orders()[1:]:
        shorter_rows, rows = rows, torch.empty_like(rows)
        extend_kernel[(triton.cdiv(len(out), BLOCK),)](
            *(trie.first, trie.words),
            *(*_pointers(log_probs, order), *_pointers(backoffs, order - 1)),
            *(words, opens.view(torch.uint8), shorter_rows, rows, out, orders),
            *(len(out), order, bos if order == 2 else -1),
            *(log_probs.codebook is not None, BLOCK),
        )
    return out, orders


def write_successors(
    tables: BackoffTables, order: int, contexts: Tensor, shifts: Tensor, out: Tensor
) -> None:
    trie, log_probs, _ = tables
    successors_kernel[(len(out),)](
        *(trie.first, trie.words, *_pointers(log_probs, order)),
        *(contexts, shifts, out, out.shape[1], log_probs.codebook is not None, 4 * BLOCK),
    )
