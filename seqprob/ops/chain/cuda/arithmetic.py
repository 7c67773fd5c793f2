"""Device functions that the kernels share. `BEST` chooses the max semiring over the log one."""

import triton
import triton.language as tl

INF = tl.constexpr(float("inf"))


@triton.jit
def no_nan(scores: tl.tensor) -> tl.tensor:
    """NaN as +inf, which survives a max and marks the sequence as spoilt."""
    return tl.where(scores < INF, scores, INF)


@triton.jit
def or_zero(peak: tl.tensor) -> tl.tensor:
    """A maximum that is safe to subtract."""
    return tl.where(peak > -INF, peak, 0.0)


@triton.jit
def factors_of(relative: tl.tensor, dtype: tl.constexpr, BEST: tl.constexpr) -> tl.tensor:
    """Scores of 0 or less, as a matrix product in `dtype` takes them."""
    factors = relative.to(dtype)
    if not BEST:
        factors = tl.exp(factors)
    return factors


@triton.jit
def exact_arrivals(
    before: tl.tensor,
    live: tl.tensor,
    matrix: tl.tensor,
    sources: tl.tensor,
    degree: tl.tensor,
    columns: tl.tensor,
    S: tl.constexpr,
    BEST: tl.constexpr,
    SPARSE: tl.constexpr,
    DEPTH: tl.constexpr,
) -> tl.tensor:
    """`[rows, columns]`: one step in log space, from the chart rows that `before` points at.

    If `SPARSE`, entry (k, j) of `matrix` is the arc into j from the state `sources[k, j]`.
    """
    dtype: tl.constexpr = matrix.dtype.element_ty
    top = tl.full((before.shape[0], columns.shape[0]), -INF, tl.float64)
    total = tl.zeros((before.shape[0], columns.shape[0]), dtype)
    first = tl.zeros((), tl.int32)
    while first < degree:
        ranks = first + tl.arange(0, DEPTH)[None, :, None]
        places = ranks * S + columns[None, None, :]
        listed = (ranks < degree) & (columns < S)[None, None, :]
        if SPARSE:
            states, known = tl.load(sources + places, listed, 0), listed
        else:
            states, known = ranks, ranks < degree
        scores = tl.load(before[:, None, None] + states, live[:, None, None] & known, -INF)
        terms = no_nan(scores + tl.load(matrix + places, listed, -INF).to(tl.float64))
        peak = tl.maximum(top, tl.max(terms, 1))
        if not BEST:
            shift = or_zero(peak)
            total *= tl.exp((top - shift).to(dtype))
            total += tl.sum(tl.exp((terms - shift[:, None, :]).to(dtype)), 1)
        top = peak
        first += DEPTH
    if not BEST:
        top += tl.log(total).to(tl.float64)
    return top


@triton.jit
def chart_row(
    sequence: tl.tensor, position: tl.tensor, step: tl.tensor, KEEP: tl.constexpr
) -> tl.tensor:
    """Where a step's scores go. If no chart is kept, each sequence alternates between two rows."""
    if KEEP:
        return position
    else:
        return 2 * sequence + step % 2
