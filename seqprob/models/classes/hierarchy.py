"""A binary tree over classes, for files of Brown's bit paths."""

import math

import torch
from torch import Tensor

from seqprob.runtime.progress import progress


def bit_paths(pairs: Tensor, leaves: Tensor) -> list[str]:
    """The path to each of the classes `leaves[L]`, given (first, second) counts `pairs[C, C]`.

    The two groups whose union loses least information about their neighbours' classes are merged,
    until one is left (Slonim and Tishby 1999).
    """
    count = len(leaves)
    profiles = torch.stack([pairs[leaves], pairs.T[leaves]], 1).float() + 1e-9  # [L, 2, C]

    def spread(counts: Tensor) -> Tensor:
        """Tokens times the entropy of their neighbours."""
        return -(counts / counts.sum(-1, keepdim=True)).log_().mul_(counts).sum((-1, -2))

    spreads, losses = spread(profiles), profiles.new_full((count, count), math.inf)

    def measure(group: int, others: Tensor) -> None:
        loss = spread(profiles[others].add_(profiles[group])) - spreads[others] - spreads[group]
        losses[group, others] = losses[others, group] = loss

    groups, paths = {leaf: [leaf] for leaf in range(count)}, [""] * count
    with progress("Ordering classes", 2 * count - 1) as advance:
        for leaf in range(count):
            measure(leaf, leaves.new_tensor(range(leaf)))
            advance(1)
        while len(groups) > 1:
            kept, gone = sorted(divmod(int(losses.argmin()), count))
            for bit, group in enumerate((kept, gone)):
                for leaf in groups[group]:
                    paths[leaf] = str(bit) + paths[leaf]
            groups[kept] += groups.pop(gone)
            profiles[kept] += profiles[gone]
            spreads[kept] = spread(profiles[kept])
            losses[gone] = losses[:, gone] = math.inf
            measure(kept, leaves.new_tensor([group for group in groups if group != kept]))
            advance(1)
    return [path or "0" for path in paths]
