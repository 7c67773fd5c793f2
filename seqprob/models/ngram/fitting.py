"""Text to back-off tables within a memory budget: all at once if it fits, and else in parts."""

import os
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from seqprob.data import Corpus, CorpusSource, Packed, TextFiles, Tokenizer, Vocabulary
from seqprob.data.vocabulary import check_cuts
from seqprob.models.ngram.counts import NGramCounts
from seqprob.models.ngram.estimation import as_plain_data, choose_parameters, estimate
from seqprob.models.ngram.excerpts import Excerpts, enough, spared
from seqprob.models.ngram.partitioned.plan import GPU_LIBRARIES, Plan
from seqprob.models.ngram.partitioned.text import Text
from seqprob.models.ngram.smoothers import Smoother
from seqprob.models.ngram.tuning import is_tuned
from seqprob.ops.trie import BackoffTables, Column, Trie
from seqprob.runtime import memory
from seqprob.runtime.budget import Budget, Size, free_bytes
from seqprob.runtime.files import PathLike
from seqprob.runtime.scratch import Scratch

TrainingText = CorpusSource | Packed | NGramCounts


class Fitted(NamedTuple):
    tables: BackoffTables
    vocabulary: Vocabulary
    details: dict[str, Any]


@dataclass
class Fit:
    """One fit's settings. See `NGramLM` and its `fit` and `fit_to_file`.

    Attributes:
        min_counts: For each order from 2 up, the least count of a listed n-gram.
        for_file: The tables are only to be saved, so the first rank alone needs them.
    """

    order: int
    smoother: Smoother
    min_counts: Sequence[int]
    vocabulary: Vocabulary | None
    tokenizer: Tokenizer | None
    device: torch.device
    memory: Size | None = None
    temp_dir: PathLike | None = None
    min_count: int = 1
    max_size: int | None = None
    for_file: bool = False

    def __post_init__(self) -> None:
        check_cuts(self.min_count, self.max_size)

    def run(self, train: TrainingText, valid: CorpusSource | Packed | None) -> Fitted | None:
        """None on a rank that does not get the tables."""
        tuned, cut = is_tuned(self.smoother), max(self.min_counts, default=1) > 1
        train = TextFiles(train) if isinstance(train, str | os.PathLike) else train
        size = train.size if isinstance(train, TextFiles) and self.vocabulary is None else 0
        budget = Budget(self.memory)
        if self.device.type == "cuda" and budget.given and budget.spare() < 2 * GPU_LIBRARIES:
            fitted = replace(self, device=torch.device("cpu")).run(train, valid)
            if fitted is None or self.for_file:
                return fitted
            return fitted._replace(tables=_moved(fitted.tables, self.device))
        plan = Plan(budget, self.order, self.device, tuned, cut, size)
        with Scratch(self.temp_dir) as scratch:
            read = self._read(train, plan, scratch)
            vocabulary, held_out = read.vocabulary, None
            if valid is not None:
                if isinstance(valid, Packed):
                    valid = vocabulary.encode_corpus(valid)
                with closing(Text(valid, vocabulary, plan, scratch)) as text:
                    held_out = enough(text.excerpt, text.length, self.order)
            if isinstance(read, Text) and read.length > plan.tokens_in_memory(len(vocabulary)):
                return self._in_parts(read, held_out, plan, scratch)
            counts = self._count(read) if isinstance(read, Text) else read
        held_out = None if held_out is None else held_out.to(self.device)
        tables, parameters = estimate(counts, self.smoother, held_out, self.min_counts, plan.budget)
        return Fitted(tables, vocabulary, {"parameters": parameters})

    def _read(self, train: TrainingText, plan: Plan, scratch: Scratch) -> Text | NGramCounts:
        is_cut = self.min_count > 1 or self.max_size is not None
        if is_cut and (self.vocabulary is not None or isinstance(train, NGramCounts)):
            raise ValueError("a fixed vocabulary cannot also be cut by count or size")
        if isinstance(train, NGramCounts):
            if train.order < self.order:
                raise ValueError(
                    f"counts of order {train.order} cannot give a model of {self.order}"
                )
            counts = train.truncated(self.order)
            plan.check_counts(len(counts.trie))
            return counts.to(self.device)
        vocabulary, cuts = self.vocabulary, {"min_count": self.min_count, "max_size": self.max_size}
        if isinstance(train, Corpus) and vocabulary is None:
            vocabulary = Vocabulary.fit(train, self.tokenizer, **cuts)  # type: ignore[arg-type]
        if isinstance(train, Corpus | Packed):
            sentences = train.packed if isinstance(train, Corpus) else train
            if vocabulary is None or sentences.event_count + len(train) <= plan.tokens_in_memory():
                return NGramCounts(train, self.order, vocabulary, None, self.device)
            train = vocabulary.encode_corpus(train) if isinstance(train, Packed) else train
        words = Tokenizer.of(self.tokenizer) if vocabulary is None else vocabulary
        return Text(train, words, plan, scratch, self.min_count, self.max_size)

    def _count(self, text: Text) -> NGramCounts:
        stream = text.read(0, text.length)
        text.close()
        ids = torch.from_numpy(stream).to(self.device)
        return NGramCounts.of_stream(ids, self.order, text.vocabulary)

    def _in_parts(
        self, text: Text, valid: Excerpts | None, plan: Plan, scratch: Scratch
    ) -> Fitted | None:
        from seqprob.models.ngram.partitioned.estimation import smooth_shards
        from seqprob.models.ngram.partitioned.merging import Merger
        from seqprob.models.ngram.partitioned.problem import ShardedProblem
        from seqprob.models.ngram.partitioned.runs import count_runs

        text.spill()
        vocabulary, sample = text.vocabulary, spared(text.excerpt, text.length, self.order)
        plan.check_vocabulary(len(vocabulary), made=True)
        sizes = plan.sizes(text.length, len(vocabulary))
        unigrams, runs = count_runs(text, self.order, sizes, scratch, self.device)
        text.close()
        shards = Merger(len(vocabulary), sizes, scratch).merge_all(runs, self.min_counts)
        counts = [shard.counts for shard in shards]
        problem = ShardedProblem(vocabulary, unigrams, shards, counts, self.smoother, scratch)
        parameters = choose_parameters(problem, valid, sample, plan.budget)
        tables = smooth_shards(problem, parameters, self.min_counts, scratch, not self.for_file)
        if tables is None:
            return None
        if not self.for_file and self.device.type != "cpu":
            tables = _moved(tables, self.device)
        return Fitted(tables, vocabulary, {"parameters": as_plain_data(parameters)})


def _moved(tables: BackoffTables, device: torch.device) -> BackoffTables:
    """Mapped tables on a device, if they fit there."""

    def move(vector: Tensor) -> Tensor:
        copy = torch.empty_like(vector, device=device)
        for target, piece in zip(memory.pieces(copy), memory.pieces(vector), strict=True):
            target.copy_(piece)
        return copy

    trie, log_probs, backoffs = tables
    vectors = trie.words, trie.first, log_probs.data, backoffs.data
    if sum(vector.nbytes for vector in vectors) > free_bytes(device):
        warnings.warn(f"the model is too large for {device}, and stays on the CPU", stacklevel=6)
        return tables
    words, first, *columns = map(move, vectors)
    return BackoffTables(Trie(trie.order, words, first), *map(Column, columns))
