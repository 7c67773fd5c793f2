"""The chain operations on Numba kernels. `reference` has the same functions, documented."""

from collections import deque

import numpy as np
import torch
from torch import Tensor

from seqprob.ops.chain.cpu.backward import Counts, backward
from seqprob.ops.chain.cpu.given_paths import along_paths
from seqprob.ops.chain.cpu.layout import KEEP_ALL, KEEP_NOTHING, KEEP_SCORES, TILE, Batch
from seqprob.ops.chain.cpu.panels import pack
from seqprob.ops.chain.cpu.paths import best_paths, k_best_paths, sample_paths
from seqprob.ops.chain.cpu.schedule import Pieces, Sweep
from seqprob.ops.chain.problem import Chains, SymbolChains, SymbolCounts

_NO_SYMBOLS = np.empty(0, np.int64)


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def _batch(chains: Chains) -> Batch:
    return _of_arrays(*map(_array, chains))


def _of_arrays(*arrays: np.ndarray) -> Batch:
    emissions, transitions, initial, final, lengths = arrays
    count, steps, states = emissions.shape
    starts, lengths = np.arange(0, count * steps, steps), np.minimum(np.maximum(lengths, 0), steps)
    flat = emissions.reshape(-1, states)
    return Batch(flat, _NO_SYMBOLS, starts, lengths, transitions, initial, final)


def _symbol_batch(chains: SymbolChains) -> Batch:
    table, transitions, initial, final, symbols, offsets = map(_array, chains)
    ends = initial[None], final[None]
    return Batch(table, symbols, offsets[:-1], np.diff(offsets), transitions[None, None], *ends)


def _reverse(batch: Batch, paths_each: int) -> np.ndarray:
    """The transposed transitions, if the paths will read them often enough to repay a copy."""
    count, steps, states, _ = batch.transitions.shape
    often = paths_each * len(batch.emissions) > 4 * count * steps * states
    return batch.transitions[: count if often else 0].swapaxes(2, 3).copy()


def _sum_paths(batch: Batch, prefixes: bool) -> Sweep:
    sweep = Sweep(batch, best=False, keep=KEEP_NOTHING, prefixes=prefixes)
    sweep.run(lambda pieces: deque(pieces, maxlen=0))
    return sweep


def log_partition(chains: Chains) -> Tensor:
    return torch.from_numpy(_sum_paths(_batch(chains), prefixes=False).totals)


def viterbi(chains: Chains) -> tuple[Tensor, Tensor]:
    batch = _batch(chains)
    sweep, reverse = Sweep(batch, best=True, keep=KEEP_SCORES), _reverse(batch, 1)
    paths = np.full(chains.emissions.shape[:2], -1)

    def trace(pieces: Pieces) -> None:
        scratch, flat = np.empty(sweep.stride), paths.reshape(-1)
        for members, chart in pieces:
            best_paths(batch, reverse, members, TILE, chart, sweep.totals, scratch, flat)

    sweep.run(trace)
    return torch.from_numpy(paths), torch.from_numpy(sweep.totals)


def kbest(chains: Chains, k: int) -> tuple[Tensor, Tensor]:
    batch, (count, steps, _) = _batch(chains), chains.emissions.shape
    sweep, reverse = Sweep(batch, best=True, keep=KEEP_SCORES), _reverse(batch, k)
    paths, scores = np.full((count, k, steps), -1), np.full((count, k), -np.inf)

    def trace(pieces: Pieces) -> None:
        scratch = np.empty(sweep.stride), np.empty((2, k)), np.empty((steps, k), np.int64)
        for members, chart in pieces:
            k_best_paths(batch, reverse, members, chart, sweep.totals, *scratch, paths, scores)

    sweep.run(trace)
    scores[:, 0] = sweep.totals
    return torch.from_numpy(paths), torch.from_numpy(scores)


def sample(chains: Chains, uniforms: Tensor) -> Tensor:
    batch, draws = _batch(chains), _array(uniforms)
    sweep, reverse = Sweep(batch, best=False, keep=KEEP_SCORES), _reverse(batch, draws.shape[1])
    paths = np.full(draws.shape, -1)

    def trace(pieces: Pieces) -> None:
        scratch = np.empty(sweep.stride)
        for members, chart in pieces:
            sample_paths(batch, reverse, members, chart, sweep.totals, scratch, draws, paths)

    sweep.run(trace)
    return torch.from_numpy(paths)


def _count(
    batch: Batch, weights: np.ndarray, marginals: np.ndarray, arcs: bool
) -> tuple[np.ndarray, Counts]:
    """Each sequence's total, and the counts: by symbol if the batch has symbols."""
    sweep, transposed = Sweep(batch, False, KEEP_ALL), pack(batch.transitions, False, True)
    (count, steps, states, _), dtype = batch.transitions.shape, batch.emissions.dtype
    shape = (count if arcs else 0, steps, states, states)
    # Threads write apart in matrices of their own sequences, but need a copy of a shared one.
    disjoint = np.zeros(shape, dtype if steps != 1 else np.float64) if count > 1 else None
    symbols = len(batch.emissions) if len(batch.symbols) else 0

    def add_up(pieces: Pieces) -> Counts:
        own_arcs = np.zeros(shape) if disjoint is None else disjoint
        counts = Counts(marginals, np.zeros((symbols, states)), np.zeros((2, states)), own_arcs)
        rows = sweep.empty((3 * (sweep.group + TILE), sweep.stride), dtype)
        work = rows.reshape(3, -1, sweep.stride)
        for members, chart in pieces:
            backward(
                batch,
                sweep.panels,
                transposed,
                members,
                sweep.group,
                chart,
                sweep.totals,
                weights,
                work,
                counts,
            )
        return counts

    # The threads' tables of symbol counts together stay smaller than a table of all tokens.
    most_threads = max(2, len(batch.symbols) // symbols) if symbols else len(weights)
    total, *others = sweep.run(add_up, most_threads)
    for other in others:
        for mine, theirs in zip(total, other, strict=True):
            if mine is not theirs:
                mine += theirs
    return sweep.totals, total


def expected_counts(chains: Chains, weights: Tensor, arcs: bool) -> tuple[Tensor, Tensor, Tensor]:
    batch = _batch(chains)
    marginals = np.zeros(batch.emissions.shape, batch.emissions.dtype)
    totals, counts = _count(batch, _array(weights), marginals, arcs)
    states = marginals.reshape(chains.emissions.shape)
    states[np.isnan(totals)] = np.nan
    return torch.from_numpy(totals), torch.from_numpy(states), torch.from_numpy(counts.arcs)


def path_score(chains: Chains, paths: Tensor) -> Tensor:
    batch = _batch(chains)
    scores = np.empty(paths.shape[:2], batch.emissions.dtype)
    along_paths(batch, _array(paths), scores, False)
    return torch.from_numpy(scores)


def path_counts(chains: Chains, paths: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
    dtype = np.float32 if chains.emissions.dtype == torch.float32 else np.float64
    counts = [np.zeros(part.shape, dtype) for part in chains[:4]]
    along_paths(_of_arrays(*counts, _array(chains.lengths)), _array(paths), _array(weights), True)
    return tuple(map(torch.from_numpy, counts))


def symbol_prefixes(chains: SymbolChains) -> tuple[Tensor, Tensor]:
    sweep = _sum_paths(_symbol_batch(chains), prefixes=True)
    return torch.from_numpy(sweep.prefixes[: len(chains.symbols)]), torch.from_numpy(sweep.totals)


def symbol_counts(chains: SymbolChains) -> SymbolCounts:
    batch = _symbol_batch(chains)
    weights = np.ones(len(batch.lengths), batch.emissions.dtype)
    totals, counts = _count(batch, weights, batch.emissions[:0], arcs=True)
    return SymbolCounts(
        *map(torch.from_numpy, (totals, counts.symbols, counts.arcs[0, 0], *counts.ends))
    )
