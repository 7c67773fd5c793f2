"""Random lattices, and their answers by enumeration."""

import math
from itertools import pairwise, product

import torch

from seqprob.ops.lattice import Candidates, Lattice, Transitions
from seqprob.ops.segments import offsets_of


def random_case(seed, lengths, states=6, most=3, forbidden=0.0):
    """A lattice, its transitions, and the same transitions as a cube."""
    draw = torch.Generator().manual_seed(seed)
    table = torch.randn(9, 4, generator=draw) * 3
    table[torch.rand(table.shape, generator=draw) < forbidden] = -math.inf
    rows = torch.randint(9, (states, states), generator=draw)
    columns = torch.randint(4, (states,), generator=draw)
    pair_scores = torch.randn(states, states, generator=draw)
    cube = table.double()[rows][:, :, columns] + pair_scores
    scores = torch.randn(8, states, generator=draw)
    ranks = torch.rand(scores.shape, generator=draw).argsort(1)
    scores[ranks > torch.arange(8)[:, None] * (most - 1) // 7] = -math.inf
    lattice = Lattice(
        Candidates.from_dense(scores),
        torch.randint(8, (sum(lengths),), generator=draw).int(),
        offsets_of(torch.tensor(lengths, dtype=torch.int64)),
        torch.randint(states, (len(lengths),), generator=draw).int(),
        1,
    )
    return lattice, Transitions.from_rows(table, rows, columns, pair_scores), cube


def enumerate_paths(lattice, cube, closed=True):
    """For each sentence, all its (score, states), best first."""
    first, states, scores = (part.tolist() for part in lattice.candidates)
    spans = pairwise(lattice.offsets.tolist())
    for opening, (begin, end) in zip(lattice.openings.tolist(), spans, strict=True):
        paths = []
        lists = [range(first[row], first[row + 1]) for row in lattice.rows[begin:end]]
        for entries in product(*lists):
            path = [states[entry] for entry in entries]
            whole = [opening, opening, *path, *[lattice.closing] * closed]
            arcs = sum(float(cube[tuple(whole[t : t + 3])]) for t in range(len(whole) - 2))
            paths.append((arcs + sum(scores[entry] for entry in entries), path))
        yield sorted(paths, key=lambda scored: -scored[0])


def log_total(paths):
    return torch.tensor([score for score, _ in paths], dtype=torch.float64).logsumexp(0)


def on_device(device, lattice, transitions):
    def move(parts):
        return [part.to(device) for part in parts]

    candidates = Candidates(*move(lattice.candidates))
    return Lattice(candidates, *move(lattice[1:4]), lattice.closing), Transitions(
        *move(transitions)
    )
