"""Smoothing the shards, from the lowest order up."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from seqprob.models.ngram.estimation import check_smoothed
from seqprob.models.ngram.partitioned.assembly import Assembly, Finished
from seqprob.models.ngram.partitioned.merging import word_starts
from seqprob.models.ngram.partitioned.problem import ShardedProblem
from seqprob.models.ngram.partitioned.routes import joined
from seqprob.models.ngram.partitioned.shard import Chunk
from seqprob.models.ngram.smoothers import NGrams
from seqprob.models.ngram.tuning import Parameters
from seqprob.ops.trie import BackoffTables
from seqprob.ops.trie.tables import CPU_CHUNK
from seqprob.runtime import ranks
from seqprob.runtime.progress import progress
from seqprob.runtime.scratch import DiskVector, Scratch
from seqprob.runtime.threads import weighted_ranges


def smooth_shards(
    problem: ShardedProblem,
    parameters: Parameters,
    min_counts: Sequence[int],
    scratch: Scratch,
    everywhere: bool,
) -> BackoffTables | None:
    """The tables, on every rank or only on the first. The shards are closed."""
    unigrams = problem.unigrams(parameters[0])
    check_smoothed(unigrams.log())
    assembly = Assembly(unigrams.log().float().numpy(), scratch, everywhere)
    probs = scratch.vector(np.float64)
    probs.append(unigrams[slice(*word_starts(len(unigrams))[ranks.rank() :][:2])].numpy())
    with progress("Smoothing", sum(len(shard.keys) for shard in problem.shards)) as advance:
        for order, min_count in enumerate(min_counts, 2):
            lower, probs = probs, scratch.vector(np.float64)
            smoothing = _Order(problem, order, parameters[order - 1], min_count)
            assembly.add_order(smoothing.finish(lower, probs, advance))
    return assembly.tables()


class _Order:
    def __init__(
        self, problem: ShardedProblem, order: int, parameters: Mapping[str, Tensor], min_count: int
    ) -> None:
        self._problem, self._order, self._parameters = problem, order, parameters
        self._shard, self._counts = problem.shards[order - 2], problem.smoothed[order - 2]
        self._min_count = min_count

    def finish(
        self, lower: DiskVector, probs: DiskVector, advance: Callable[[float], None]
    ) -> Iterator[Finished]:
        """Given the order below's probabilities, leave this one's in `probs` for the next."""
        look_up = self._shard.links.look_up(lower)
        probs.reserve(len(self._counts))

        def finish_chunk(chunk: Chunk) -> tuple[Finished, int]:
            finished, own = self._smooth(chunk, joined(list(map(look_up, chunk.parts))))
            if self._order < self._problem.order:
                probs.write(chunk.places[0], own)
            return finished, len(own)

        for finished, rows in self._shard.map_chunks(finish_chunk):
            yield finished
            advance(rows)
        self._shard.close()
        self._counts.close()

    def _smooth(self, chunk: Chunk, probs: np.ndarray) -> tuple[Finished, np.ndarray]:
        """`probs` comes with the suffixes' probabilities, and is given the n-grams' own."""
        shard, start = self._shard, chunk.contexts.start
        keys, counts = shard.keys.read(*chunk.places), self._counts.read(*chunk.places)
        words = keys.astype(np.int32) & (1 << shard.bits) - 1
        contexts = np.right_shift(keys, shard.bits, out=keys)
        contexts -= start
        fanouts = np.bincount(contexts, minlength=chunk.contexts.stop - start)
        offsets = np.append(0, fanouts.cumsum())
        listed = (
            shard.counts.read(*chunk.places) >= self._min_count if self._min_count > 1 else None
        )
        log_probs = torch.empty(len(probs), dtype=torch.float32)
        backoffs = torch.empty(len(fanouts), dtype=torch.float32)
        predicted = len(self._problem.unigram_counts) - 1
        for begin, end in weighted_ranges(offsets + np.arange(len(offsets)) // 2, CPU_CHUNK):
            rows = slice(offsets[begin], offsets[end])
            owners, lower = torch.from_numpy(contexts[rows] - begin), torch.from_numpy(probs[rows])
            ngrams = NGrams(torch.from_numpy(counts[rows]).double(), owners, end - begin, predicted)
            own, weights = self._problem.conditionals(
                self._order,
                slice(start + begin, start + end),
                ngrams,
                self._parameters,
                lower,
                None if listed is None else torch.from_numpy(listed[rows]),
            )
            lower.copy_(own)
            log_probs[rows], backoffs[begin:end] = own.log(), weights.log()
            if self._problem.smoother.penalty is not None:
                backoffs[begin:end] = 0
            check_smoothed(log_probs[rows], backoffs[begin:end])
        if listed is None:
            unmarked = np.zeros(0, bool)
            return Finished(words, log_probs.numpy(), unmarked, fanouts, backoffs.numpy()), probs
        fanouts = np.bincount(contexts[listed], minlength=len(fanouts))
        kept = words[listed], log_probs.numpy()[listed]
        return Finished(*kept, listed, fanouts, backoffs.numpy()), probs
