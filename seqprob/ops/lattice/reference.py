"""The lattice in plain torch, for any device. The kernels take the same arguments."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from seqprob.ops.lattice.structures import Lattice, Transitions
from seqprob.ops.segments import offsets_of

_ARCS_AT_ONCE = 1 << 24


class _Batch(NamedTuple):
    """Some sentences, with each position's candidates padded to one width K.

    Step t enters token t or, from a sentence's length on, its closing.
    """

    sentences: Tensor
    starts: Tensor
    lengths: Tensor
    states: list[Tensor]
    """`[B, K]` for the two openings and then each step."""
    scores: list[Tensor]
    """`[B, K]` for each step."""

    def arcs(self, transitions: Transitions, t: int) -> Tensor:
        """`[B, K, K, K]`: the scores of step t. Once a sentence has closed they are 0."""
        a, b, c = self.states[t : t + 3]
        arcs = transitions.score(a[:, :, None, None], b[:, None, :, None], c[:, None, None])
        closed = (t > self.lengths).view(-1, 1, 1, 1)
        return arcs.masked_fill(closed, 0) + self.scores[t][:, None, None]


def _batches(lattice: Lattice, k: int = 1) -> Iterator[_Batch]:
    candidates, rows, offsets, openings, closing = lattice
    sizes = candidates.sizes(rows)
    count = max(1, _ARCS_AT_ONCE // (k * (int(sizes.max()) if len(sizes) else 1) ** 3))
    order = offsets.diff().argsort()
    for sentences in order.split(count) if len(order) else ():
        starts, lengths = offsets[sentences], offsets.diff()[sentences]
        batch = _Batch(sentences, starts, lengths, [openings[sentences, None]] * 2, [])
        for t in range(int(lengths.max()) + 2):
            inside = t < lengths
            tokens = starts[inside] + t
            width = int(sizes[tokens].max()) if len(tokens) else 1
            states = rows.new_full((len(sentences), width), closing)
            scores = candidates.scores.new_full(states.shape, -math.inf)
            scores[:, 0] = 0
            states[inside], scores[inside] = candidates.padded(rows[tokens], width)
            batch.states.append(states)
            batch.scores.append(scores)
        yield batch


def _charts(batch: _Batch, transitions: Transitions) -> list[Tensor]:
    """`[B, K, K]` after each step: the summed score of the paths that end in each pair."""
    charts = [batch.scores[0].new_zeros(len(batch.sentences), 1, 1)]
    for t in range(len(batch.scores)):
        charts.append((charts[-1][..., None] + batch.arcs(transitions, t)).logsumexp(1))
    return charts[1:]


def _totals(lattice: Lattice, *shape: int) -> Tensor:
    dtype = torch.float32 if lattice.rows.is_mps else torch.float64
    return lattice.rows.new_empty(shape, dtype=dtype)


def forward(lattice: Lattice, transitions: Transitions) -> Tensor:
    gains = _totals(lattice, len(lattice.rows) + len(lattice.openings))
    for batch in _batches(lattice):
        totals = torch.stack([chart.logsumexp((1, 2)) for chart in _charts(batch, transitions)], 1)
        steps = totals.diff(prepend=torch.zeros_like(totals[:, :1]))
        t = torch.arange(totals.shape[1], device=totals.device)
        inside, events = t <= batch.lengths[:, None], (batch.starts + batch.sentences)[:, None] + t
        gains[events[inside]] = steps.where(totals > -math.inf, -math.inf)[inside]
    return gains


def marginals(lattice: Lattice, transitions: Transitions) -> Tensor:
    sizes = lattice.candidates.sizes(lattice.rows)
    places = offsets_of(sizes)
    out = lattice.candidates.scores.new_empty(int(places[-1]))
    for batch in _batches(lattice):
        charts = _charts(batch, transitions)
        after = -charts[-1].nan_to_num(neginf=0.0)  # the last chart is the log-partition
        for t in reversed(range(len(charts) - 1)):
            after = (batch.arcs(transitions, t + 1) + after[:, None]).logsumexp(3)
            inside = t < batch.lengths
            shares, tokens = (charts[t] + after).exp().sum(1)[inside], batch.starts[inside] + t
            ranks = torch.arange(shares.shape[1], device=shares.device)
            real = ranks < sizes[tokens, None]
            out[(places[tokens, None] + ranks)[real]] = shares[real].float()
    return out


def kbest(lattice: Lattice, transitions: Transitions, k: int) -> tuple[Tensor, Tensor]:
    paths = lattice.rows.new_empty(k, len(lattice.rows))
    scores = _totals(lattice, len(lattice.openings), k)
    for batch in _batches(lattice, k):
        chart = scores.new_full((len(batch.sentences), 1, 1, k), -math.inf)
        chart[..., 0] = 0
        pointers = []
        for t in range(len(batch.scores)):
            extended = chart[:, :, :, None] + batch.arcs(transitions, t)[..., None]
            merged = extended.permute(0, 2, 3, 1, 4).flatten(3)
            ranked, sources = merged.sort(descending=True, stable=True)
            chart = ranked[..., :k]
            pointers.append(sources[..., :k].clone())
        best = scores[batch.sentences] = chart[:, 0, 0]
        own = torch.arange(len(best), device=best.device)[:, None]
        rank = torch.arange(k, device=best.device).expand_as(best)
        b = c = torch.zeros_like(rank)
        for t in reversed(range(len(pointers))):
            inside = t < batch.lengths
            states = batch.states[t + 2].gather(1, c).masked_fill(best == -math.inf, -1)
            paths[:, batch.starts[inside] + t] = states[inside].T
            source = pointers[t][own, b, c, rank]
            b, c, rank = source // k, b, source % k
    return paths, scores


def viterbi(lattice: Lattice, transitions: Transitions) -> tuple[Tensor, Tensor]:
    paths, scores = kbest(lattice, transitions, 1)
    return paths[0], scores[:, 0]
