"""What follows B histories `[B, order - 1]`: every word, given words, the likeliest, or a draw.

Each step of backing off also costs `factor`. Nothing assumes that the tables sum to 1, or that a
listed n-gram's suffix is listed.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from seqprob.ops.trie.backends import primitive
from seqprob.ops.trie.blocks import Blocks
from seqprob.ops.trie.tables import TOO_LONG, BackoffTables
from seqprob.runtime.checks import check_integer

_DENSE_AT_ONCE = 1 << 24
_MOST_SPARSE_K = 256
_TRIES = 64


def _shifts(tables: BackoffTables, histories: Tensor, factor: float) -> Tensor:
    """`[B, order]`: what backing off to each order adds to the log-probabilities listed there."""
    data, codebook = tables.backoffs
    backoffs = data[histories.clamp(min=0)]
    if codebook is not None:
        backoffs = codebook.T.gather(0, backoffs.long())
    backoffs = backoffs.masked_fill(histories < 0, 0)
    if factor != 1:
        backoffs = backoffs + math.log(factor) * (histories != TOO_LONG)
    return F.pad(backoffs, (0, 1)).flip(1).cumsum(1).flip(1)


def next_log_probs(
    tables: BackoffTables, histories: Tensor, size: int, factor: float = 1
) -> Tensor:
    """`[B, size]`: log P(word | history). `size` is given, as asking the trie waits for a GPU."""
    shifts = _shifts(tables, histories, factor).T.contiguous()
    out = tables.log_probs.at(1, slice(size)) + shifts[0, :, None]
    write = primitive("write_successors", out.device, len(out) > 0)
    for order, rows in enumerate(histories.T.contiguous(), 2):
        write(tables, order, rows, shifts[order - 1], out)
    return out


def log_probs_at(
    tables: BackoffTables, histories: Tensor, rows: Tensor, words: Tensor, factor: float = 1
) -> Tensor:
    """`[N]`: log P(`words[N]` | `histories[rows]`)."""
    shifts, run = _shifts(tables, histories, factor), primitive("log_probs_at", histories.device)
    rows, words = rows.long().contiguous(), words.long().contiguous()
    if rows.is_cpu and len(rows):  # the kernel indexes without looking
        for name, values, size in (
            ("a row", rows, len(shifts)),
            ("an id", words, tables.trie.size),
        ):
            for value in (values.numpy().min(), values.numpy().max()):
                check_integer(name, int(value), 0, size - 1)
    if rows.shape != words.shape or rows.ndim != 1:
        raise ValueError("the rows and the ids must be vectors of one length")
    return run(tables, histories.contiguous(), shifts, rows, words)


def top_k(
    blocks: Blocks, histories: Tensor, size: int, k: int, factor: float = 1
) -> tuple[Tensor, Tensor]:
    """The log-probabilities and ids, each `[B, k]`, of the likeliest words."""
    tables = blocks.tables
    if histories.is_cpu and k <= _MOST_SPARSE_K:
        shifts = _shifts(tables, histories, factor)
        return primitive("top_k", histories.device)(blocks, histories.contiguous(), shifts, k)
    parts = histories.split(max(1, _DENSE_AT_ONCE // size))
    best = [next_log_probs(tables, part, size, factor).topk(k) for part in parts]
    return torch.cat([one.values for one in best]), torch.cat([one.indices for one in best])


def sample_next(
    blocks: Blocks, histories: Tensor, generator: torch.Generator | None, factor: float = 1
) -> Tensor:
    """`[B]`: a word drawn in proportion to its probability, or -1 where all were rejected.

    A try picks an order by the mass that it lists after the history, back-off weights included,
    and then one of those words. It is rejected if a higher order lists the word too, which leaves
    each word exactly its own probability. An interpolated model needs at most `order` tries on
    average. Back-off weights far above 1 need more, so the caller draws densely where it gets -1.
    """
    shifts = _shifts(blocks.tables, histories, factor)
    run = primitive("sample", histories.device)
    return run(blocks, histories.contiguous(), shifts, _TRIES, generator)
