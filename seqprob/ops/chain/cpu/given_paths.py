"""The scores of given paths, and their gradient."""

import numpy as np

from seqprob.ops.chain.cpu.layout import Batch, kernel, row_of


@kernel
def along_paths(batch: Batch, paths: np.ndarray, values: np.ndarray, count: bool) -> None:
    """Write the scores of `paths[B, N, T]` to `values[B, N]`.

    With `count`, instead add each value to the entries of `batch` that its path uses.
    """
    emissions, _, starts, lengths, transitions, initial, final = batch
    for sequence in range(len(paths)):
        start, length = starts[sequence], lengths[sequence]
        matrices = transitions[row_of(transitions, sequence)]
        first, last = initial[row_of(initial, sequence)], final[row_of(final, sequence)]
        for n in range(paths.shape[1]):
            path, value, total = paths[sequence, n], values[sequence, n], 0.0
            for step in range(length):
                if not 0 <= path[step] < len(first):
                    total = -np.inf
            for step in range(length if total == 0 else 0):
                state = path[step]
                into = matrices[row_of(matrices, step - 1), path[step - 1]] if step else first
                if count:
                    emissions[start + step, state] += value
                    into[state] += value
                    last[state] += value if step == length - 1 else 0
                else:
                    total += np.float64(emissions[start + step, state]) + into[state]
                    total += last[state] if step == length - 1 else 0
            if not count:
                values[sequence, n] = total
