"""Inference on batches of linear chains: HMMs, CRFs, or any tensor of scores.

A path's score is `initial[first] + emissions along it + transitions along it + final[last]`.
All the functions take these arguments, as log scores in which `-inf` means impossible:

    emissions: `[B, T, S]`. Past a sequence's length it may hold anything.
    transitions: `[S, S]`, `[B, S, S]` or `[B, T - 1, S, S]`, as (from, to).
    initial, final: `[S]` or `[B, S]`; zeros by default.
    lengths: `[B]` integers from 0 to T; T by default.

Results are float64 if any score is, and otherwise float32. Paths hold -1 past the length. An
impossible sequence has the score `-inf`, a path of -1 and zero marginals.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from seqprob.ops.chain import library, reference
from seqprob.ops.chain.arguments import (
    check_chains,
    check_path_shape,
    check_path_states,
    reads_values,
)
from seqprob.ops.chain.entropy import path_entropy
from seqprob.ops.chain.problem import Chains
from seqprob.ops.semirings import Semiring
from seqprob.runtime.checks import check_integer


class ScoredPaths(NamedTuple):
    paths: Tensor
    """`[B, T]` or `[B, k, T]`, int64."""
    scores: Tensor
    """`[B]` or `[B, k]`, not normalised: subtract `log_partition` for a log-probability."""


def _detached(chains: Chains) -> list[Tensor]:
    return [part.detach() if part.requires_grad else part for part in chains]


def viterbi(
    emissions: Tensor,
    transitions: Tensor,
    initial: Tensor | None = None,
    final: Tensor | None = None,
    lengths: Tensor | None = None,
) -> ScoredPaths:
    """The best paths `[B, T]` and their scores `[B]`.

    Exact ties go to the lowest state, from the last step backward. The scores have no gradient;
    `path_score` gives them one.
    """
    chains = check_chains(emissions, transitions, initial, final, lengths)
    return ScoredPaths(*library.viterbi(*_detached(chains)))


def kbest(
    emissions: Tensor,
    transitions: Tensor,
    initial: Tensor | None = None,
    final: Tensor | None = None,
    lengths: Tensor | None = None,
    k: int = 5,
) -> ScoredPaths:
    """The k best paths `[B, k, T]` and their scores `[B, k]`, best first and without gradients.

    Where a sequence has fewer than k possible paths, the rest are -1 and score `-inf`.
    """
    check_integer("k", k, 1)
    chains = check_chains(emissions, transitions, initial, final, lengths)
    return ScoredPaths(*library.kbest(*_detached(chains), int(k)))


def log_partition(
    emissions: Tensor,
    transitions: Tensor,
    initial: Tensor | None = None,
    final: Tensor | None = None,
    lengths: Tensor | None = None,
) -> Tensor:
    """`[B]`: the log of the sum over all paths, by the forward algorithm. Twice differentiable."""
    return library.log_partition(*check_chains(emissions, transitions, initial, final, lengths))


def marginals(
    emissions: Tensor,
    transitions: Tensor,
    initial: Tensor | None = None,
    final: Tensor | None = None,
    lengths: Tensor | None = None,
) -> Tensor:
    """`[B, T, S]`: P(state s at step t), and zero past the length. Differentiable."""
    chains = check_chains(emissions, transitions, initial, final, lengths)
    ones = chains.emissions.new_ones(len(chains.lengths))
    return library.expected_counts(*chains, ones, False)[1]


def sample(
    emissions: Tensor,
    transitions: Tensor,
    initial: Tensor | None = None,
    final: Tensor | None = None,
    lengths: Tensor | None = None,
    num_samples: int = 1,
    generator: torch.Generator | None = None,
) -> Tensor:
    """`[B, num_samples, T]`: independent paths, each drawn in proportion to exp(its score)."""
    check_integer("num_samples", num_samples, 1)
    chains = check_chains(emissions, transitions, initial, final, lengths)
    (count, steps, _), like = chains.emissions.shape, chains.emissions
    source = like.device if generator is None else generator.device
    shape = (count, num_samples, steps)
    uniforms = torch.rand(shape, generator=generator, dtype=like.dtype, device=source)
    return library.sample(*_detached(chains), uniforms.to(like.device))


def entropy(
    emissions: Tensor,
    transitions: Tensor,
    initial: Tensor | None = None,
    final: Tensor | None = None,
    lengths: Tensor | None = None,
) -> Tensor:
    """`[B]`: the entropy of the distribution over paths, in nats. Differentiable.

    An impossible sequence has the entropy 0.
    """
    return path_entropy(check_chains(emissions, transitions, initial, final, lengths))


def path_score(
    emissions: Tensor,
    transitions: Tensor,
    initial: Tensor | None = None,
    final: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    paths: Tensor,
) -> Tensor:
    """The scores `[B]` of `paths[B, T]`, or `[B, N]` of `paths[B, N, T]`. Differentiable.

    Past the length, `paths` may hold anything. A path that is -1 throughout scores `-inf`.
    """
    chains = check_chains(emissions, transitions, initial, final, lengths)
    return _path_score(chains, check_path_shape(chains, paths))


def log_likelihood(
    emissions: Tensor,
    transitions: Tensor,
    initial: Tensor | None = None,
    final: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    paths: Tensor,
) -> Tensor:
    """log P(path), which is `path_score` less `log_partition`. Its negative is a CRF's loss."""
    chains = check_chains(emissions, transitions, initial, final, lengths)
    scores = _path_score(chains, check_path_shape(chains, paths))
    totals = library.log_partition(*chains)
    if not reads_values(totals) or -math.inf in totals.numpy(force=True):
        totals = totals.masked_fill(totals == -math.inf, 0)
    return scores - (totals if scores.ndim == 1 else totals[:, None])


def _path_score(chains: Chains, paths: Tensor) -> Tensor:
    several = paths if paths.ndim == 3 else paths.unsqueeze(1)
    scores = library.path_score(*chains, several)
    check_path_states(chains, several, scores)
    return scores if paths.ndim == 3 else scores.squeeze(1)


def semiring_sum(
    emissions: Tensor,
    transitions: Tensor,
    initial: Tensor | None = None,
    final: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    semiring: Semiring,
) -> Tensor:
    """`[..., B]`: the sum over paths of the product along each, in plain torch."""
    if not isinstance(semiring, Semiring):
        raise ValueError(f"semiring must be a Semiring, not {type(semiring).__name__}")
    chains = check_chains(emissions, transitions, initial, final, lengths)
    return reference.semiring_sum(chains, semiring)
