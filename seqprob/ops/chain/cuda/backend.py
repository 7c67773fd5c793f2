"""The chain operations on Triton kernels. `reference` has the same functions, documented."""

from torch import Tensor

from seqprob.ops.chain import tracing
from seqprob.ops.chain.cuda.counts import arc_posteriors, state_posteriors
from seqprob.ops.chain.cuda.forward import Pass, forward, sweep
from seqprob.ops.chain.cuda.given_paths import along_paths
from seqprob.ops.chain.cuda.paths import traced
from seqprob.ops.chain.problem import Chains


def _contiguous(chains: Chains) -> Chains:
    lengths = chains.lengths.clamp(0, chains.emissions.shape[1]).contiguous()
    return chains.with_scores(Tensor.contiguous)._replace(lengths=lengths)


def chart(chains: Chains, best: bool) -> tuple[Tensor, Tensor]:
    return forward(_contiguous(chains), best, keep=True)


def log_partition(chains: Chains) -> Tensor:
    return forward(_contiguous(chains), best=False, keep=False)[1]


def viterbi(chains: Chains) -> tuple[Tensor, Tensor]:
    chains = _contiguous(chains)
    scores, totals = forward(chains, best=True, keep=True)
    return traced(chains, scores, totals), totals


def kbest(chains: Chains, k: int) -> tuple[Tensor, Tensor]:
    return tracing.k_best_paths(chains, *chart(chains, best=True), k)


def sample(chains: Chains, uniforms: Tensor) -> Tensor:
    chains = _contiguous(chains)
    return traced(chains, *forward(chains, best=False, keep=True), uniforms)


def expected_counts(chains: Chains, weights: Tensor, arcs: bool) -> tuple[Tensor, Tensor, Tensor]:
    chains = _contiguous(chains)
    scores, totals = forward(chains, best=False, keep=True)
    mirrored = chains._replace(transitions=chains.transitions.mT.contiguous(), initial=chains.final)
    backward, _ = sweep(mirrored, Pass(BEST=False, KEEP=True, REVERSE=True))
    states, tops = state_posteriors(chains, scores, backward, totals, weights)
    if not arcs:
        return totals, states, states.new_empty(0, *chains.transitions.shape[1:])
    return totals, states, arc_posteriors(chains, scores, tops, states)


def path_score(chains: Chains, paths: Tensor) -> Tensor:
    scores = chains.emissions.new_empty(paths.shape[:2])
    along_paths(_contiguous(chains), paths, scores, count=False)
    return scores


def path_counts(chains: Chains, paths: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
    counts = chains.with_scores(lambda part: part.new_zeros(part.shape))
    along_paths(_contiguous(counts), paths, weights.contiguous(), count=True)
    return counts[:4]
