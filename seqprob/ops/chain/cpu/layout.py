"""The arrays that the CPU kernels share.

S is the number of states and P is S rounded up to whole vectors. M is 1 or the number of
sequences B, and K is 1 or the number of steps.
"""

from typing import NamedTuple

import numpy as np

from seqprob.ops.chain.cpu.simd import LANES, entry
from seqprob.runtime import jit

TILE = 8
"""How many sequences the matrix product takes at once."""

KEEP_NOTHING, KEEP_SCORES, KEEP_ALL = range(3)
"""How much of its `Chart` a forward pass leaves."""

# These kernels allocate nothing, and compile and run faster without reference counts.
kernel = jit.kernel(_nrt=False)
pasted = jit.kernel(_nrt=False, forceinline=True)  # for calls made at every step


class Batch(NamedTuple):
    """Ragged sequences. Step t of sequence b is at position `starts[b] + t`."""

    emissions: np.ndarray  # [positions, S], or [symbols, S] if there are `symbols`
    symbols: np.ndarray  # [positions], each one's row of `emissions`; or empty
    starts: np.ndarray  # [B]
    lengths: np.ndarray  # [B]
    transitions: np.ndarray  # [M, K, S, S]
    initial: np.ndarray  # [1 or B, S]
    final: np.ndarray  # [1 or B, S]


class Chart(NamedTuple):
    """What the forward pass leaves, a row for each position. A group's steps are adjacent."""

    slots: np.ndarray  # [positions], each one's row
    scores: np.ndarray  # [rows, P] float64: forward scores, less a constant for each row
    factors: np.ndarray  # [rows, P]: the same as the product takes them, exponentiated for sums
    products: np.ndarray  # [rows, P]: `factors` times the transitions


@jit.inline
def row_of(array: np.ndarray, index: int) -> int:
    """`index`, or 0 in an array whose one row serves all."""
    return index if len(array) > 1 else 0


@jit.inline
def emissions_at(symbols: np.ndarray, position: int, states: int) -> int:
    """The flat index of a position's emissions."""
    return (entry(symbols, position) if len(symbols) else position) * states


@jit.inline
def matrix_at(transitions: np.ndarray, sequence: int, step: int) -> int:
    """The flat index of the matrix that leads from `step` to the next."""
    count, steps, states, _ = transitions.shape
    matrix = (sequence * steps if count > 1 else 0) + (step if steps > 1 else 0)
    return matrix * states * states


def padded(states: int) -> int:
    return -(-states // LANES) * LANES


def aligned(shape: tuple[int, int], dtype: np.dtype | type) -> np.ndarray:
    """`np.empty`, with no vector across two cache lines."""
    size = shape[0] * shape[1]
    space = np.empty(size + 16, dtype)
    skip = -space.ctypes.data % 64 // space.itemsize
    return space[skip : skip + size].reshape(shape)
