"""Smaller back-off tables: fewer n-grams, or fewer bits for each."""

import math
from functools import partial

import torch
from torch import Tensor

from seqprob.models.ngram.renormalising import renormalize, successors
from seqprob.ops.segments import owners
from seqprob.ops.trie import BackoffTables, Column, suffix_rows
from seqprob.runtime.checks import check_integer, check_number
from seqprob.runtime.progress import progress
from seqprob.runtime.threads import parallel_map

_IMPOSSIBLE, _ZERO, _FIRST_BIN = 0, 1, 2  # codes; the first two are exact


def prune(
    tables: BackoffTables, bos: int, eos: int, threshold: float | None, size: int | None
) -> BackoffTables:
    """See `NGramLM.prune`."""
    if (threshold is None) == (size is None):
        raise ValueError("pruning takes either a threshold or a size")
    if size is None:
        check_number("threshold", threshold, 0)
    else:
        check_integer("size (all the unigrams stay)", size, tables.trie.size)
    quantised, tables = tables.log_probs.codebook is not None, tables.decoded()
    worth = _with_dependants(tables, relative_entropies(tables, bos, eos))
    keep = worth >= math.log1p(threshold) if threshold else _largest(worth, size or 0)
    pruned = tables.select(keep)
    renormalize(pruned)
    return quantize(pruned) if quantised else pruned


def relative_entropies(tables: BackoffTables, bos: int, eos: int) -> Tensor:
    """`[R]`: how far the model would move if each n-gram alone were dropped (Stolcke 1998).

    With a and a' the back-off weight of h before and after, and m the unlisted words' mass,

        D = P(h) [P(w | h) log(P(w | h) / (a' P(w | h'))) + m log(a / a')].
    """
    trie, log_probs = tables.trie, tables.log_probs.data
    entropies = torch.full_like(log_probs, math.inf)
    histories = log_probs.exp()  # becomes P(h) by the chain rule
    histories[bos] = histories[eos]  # sentences start as often as they end

    def measure(order: int, contexts: slice) -> None:
        rows, owner, probs, lower, left, lower_left = successors(tables, order, contexts)
        left, lower_left, history = left[owner], lower_left[owner], histories[contexts][owner]
        after = (left + probs) / (lower_left + lower)
        change = probs.xlogy(probs / (after * lower)) + left.xlogy(left / lower_left / after)
        entropies[rows] = (history * change).nan_to_num(0, math.inf)
        histories[rows] *= history

    with progress("Pruning", len(trie)) as advance:
        for order in tables.orders()[1:]:
            parallel_map(partial(measure, order), trie.context_chunks(order), trie.device)
            advance(len(log_probs[trie.level(order)]))
    return entropies


def _with_dependants(tables: BackoffTables, worth: Tensor) -> Tensor:
    """Raise each n-gram's worth to that of its extensions on either side.

    A trie needs every kept n-gram's prefix, and KenLM's hash tables want its suffix.
    """
    trie, suffixes = tables.trie, suffix_rows(tables.trie)
    for order in reversed(tables.orders()[2:]):
        contexts = trie.level(order - 1)
        rows, fanouts = trie.successors(contexts)
        longer = worth[rows].clone()
        worth[contexts].scatter_reduce_(0, owners(fanouts), longer, "amax")
        worth.scatter_reduce_(0, suffixes[rows].clamp(min=0).long(), longer, "amax")
    return worth


def _largest(worth: Tensor, size: int) -> Tensor:
    """Mark the `size` largest. Ties go to earlier rows, so what a row depends on comes first."""
    least = worth.kthvalue(max(len(worth) - size, 0) + 1).values
    above, tied = worth > least, worth == least
    return above | (tied & (tied.cumsum(0) <= size - above.sum()))


def quantize(tables: BackoffTables) -> BackoffTables:
    """8-bit codes, with a codebook for each order and column."""
    if tables.log_probs.codebook is not None:
        return tables
    columns = []
    for column in (tables.log_probs, tables.backoffs):
        coded = [_encode(column.data[tables.trie.level(order)]) for order in tables.orders()]
        codes, books = zip(*coded, strict=True)
        columns.append(Column(torch.cat(codes), torch.stack(books)))
    return BackoffTables(tables.trie, *columns)


def _encode(values: Tensor) -> tuple[Tensor, Tensor]:
    """Bins are even in the square root of the log, so likely words, which matter most, get the
    finest. Each bin stands for the log of its mean probability, which keeps the total mass."""
    if not len(values):
        return values.to(torch.uint8), values.new_zeros(256)
    finite = values.nan_to_num(neginf=0)
    roots = finite.abs().sqrt_().copysign_(finite)
    low, high = roots.aminmax()
    bins = ((roots - low) * ((255 - _FIRST_BIN) / (high - low).clamp(min=1e-12))).round_()
    codes = bins.add_(_FIRST_BIN).to(torch.uint8)
    codes.masked_fill_(values == 0, _ZERO).masked_fill_(values == -math.inf, _IMPOSSIBLE)
    sums = torch.bincount(codes, values.double().exp_(), 256)
    return codes, (sums / torch.bincount(codes, minlength=256).clamp(min=1)).log().float()
