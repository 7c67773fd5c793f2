"""The n-gram language model."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from seqprob.contracts import State
from seqprob.data import (
    CorpusSource,
    Packed,
    Sentences,
    TokenizerSource,
    Vocabulary,
    VocabularySource,
)
from seqprob.models.base import BaseLM
from seqprob.models.ngram.counts import NGramCounts
from seqprob.models.ngram.smoothers import Smoother
from seqprob.models.ngram.smoothers.registry import External, describe, resolve
from seqprob.models.tables import Tables
from seqprob.ops import trie as trie_ops
from seqprob.ops.segments import ranges
from seqprob.ops.trie import BackoffTables, Blocks, Column, Trie
from seqprob.ops.trie.tables import MAX_ORDER
from seqprob.runtime import ranks
from seqprob.runtime.checks import check_integer
from seqprob.runtime.files import PathLike, check_writable, inner_extension

if TYPE_CHECKING:  # opening a model to score with it imports none of the rest
    from seqprob.decoding.lattices import Choices, WordLattices
    from seqprob.models.ngram.fitting import Fitted, TrainingText
    from seqprob.models.ngram.lattices import BestWords
    from seqprob.runtime.budget import Size

_DENSE_AT_ONCE = 1 << 26


class NGramLM(BaseLM):
    """A back-off n-gram model.

    Args:
        order: The length of the longest n-grams, from 1 to 64.
        smoothing: A smoother's name, a mapping of `name` and its settings, or a `Smoother`. The
            names are mle, add_one, add_alpha, good_turing, katz, jelinek_mercer, absolute,
            witten_bell, kneser_ney, kneser_ney_backoff, modified_kneser_ney, dirichlet,
            pitman_yor and stupid_backoff.
        cutoffs: Leave out n-grams seen this many times or fewer: one number for all orders above
            1, or a list from order 2 up, whose last number serves the remaining orders.
        vocabulary: Fixed words and ids; by default, those of the training text.
        tokenizer: See `Tokenizer`.
    """

    def __init__(
        self,
        order: int = 3,
        smoothing: str | Smoother | dict[str, Any] = "modified_kneser_ney",
        cutoffs: int | list[int] = 0,
        vocabulary: VocabularySource = None,
        tokenizer: TokenizerSource = None,
    ) -> None:
        super().__init__(vocabulary, tokenizer)
        check_integer("order", order, 1, MAX_ORDER)
        self.order, self.smoothing = order, resolve(smoothing)
        self.cutoffs = list(cutoffs) if isinstance(cutoffs, Sequence) else cutoffs
        self._min_counts()
        self.tables = Tables()
        self._summarised: Blocks | None = None

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"smoothing": describe(self.smoothing)}

    # Fitting

    def fit(
        self,
        train: "TrainingText",
        valid: CorpusSource | Packed | None = None,
        *,
        memory: "Size | None" = None,
        temp_dir: PathLike | None = None,
    ) -> Self:
        """Learn from `train`, forgetting any earlier fit. See `BaseLM.fit`.

        A text too large for memory is fitted in parts, and the model is then mapped from temporary
        files. Inside `distributed()` the ranks share the work, and each gets the model.

        Args:
            train: A corpus, or `NGramCounts` of this order or a higher one.
            valid: Held-out text, for a smoother that is tuned.
            memory: The most that the whole process may hold, such as "4G"; by default, what it
                holds now and three quarters of what is free.
            temp_dir: The folder for temporary files.
        """
        fitted = self._estimate(train, valid, memory=memory, temp_dir=temp_dir)
        assert fitted is not None
        return self.to(fitted.tables.trie.device)._hold(*fitted)

    def fit_to_file(
        self,
        path: PathLike,
        train: "TrainingText",
        valid: CorpusSource | Packed | None = None,
        *,
        memory: "Size | None" = None,
        temp_dir: PathLike | None = None,
        min_count: int = 1,
        max_size: int | None = None,
    ) -> None:
        """Save what `fit` would give, and leave this model as it is. Only the first rank writes.

        `min_count` and `max_size` cut the vocabulary as in `Vocabulary.fit`, with no second
        reading of the text.
        """
        self.check_save(path)
        if ranks.is_first():
            check_writable(path)
        cuts = {"min_count": min_count, "max_size": max_size}
        fitted = self._estimate(
            train, valid, memory=memory, temp_dir=temp_dir, for_file=True, **cuts
        )
        if fitted is not None and ranks.is_first():
            fixed = self._fixed if (min_count, max_size) == (1, None) else fitted.vocabulary
            model = type(self)(self.order, self.smoothing, self.cutoffs, fixed, self._tokenizer)
            with ranks.alone():
                model.to(fitted.tables.trie.device)._hold(*fitted).save(path)
        ranks.barrier()

    def _estimate(
        self, train: "TrainingText", valid: CorpusSource | Packed | None, **options: Any
    ) -> "Fitted | None":
        from seqprob.models.ngram.fitting import Fit

        if isinstance(train, NGramCounts):
            self._require_compatible(train.vocabulary)
        settings = self.order, self.smoothing, self._min_counts(), self._fixed, self._tokenizer
        return Fit(*settings, self.device, **options).run(train, valid)

    def _min_counts(self) -> list[int]:
        given = self.cutoffs if isinstance(self.cutoffs, list) else [self.cutoffs]
        for cutoff in given:
            check_integer("a cutoff", cutoff, 0)
        if not given or given != sorted(given) or len(given) > max(self.order - 1, 1):
            raise ValueError(
                f"cutoffs must be one number for each order from 2 to at most {self.order}, "
                f"never falling, not {self.cutoffs}"
            )
        return [given[min(i, len(given) - 1)] + 1 for i in range(self.order - 1)]

    # The tables

    @property
    def backoff_tables(self) -> BackoffTables:
        """The model's tensors, as `seqprob.ops.trie` takes them."""
        self.require_fitted()
        held: Any = self.tables._buffers
        return BackoffTables(
            Trie(self.order, held["words"], held["first"]),
            Column(held["log_probs"], held.get("log_prob_codebook")),
            Column(held["backoffs"], held.get("backoff_codebook")),
        )

    @property
    def ngram_counts(self) -> list[int]:
        """How many n-grams of each order the model lists."""
        return torch.tensor(self.backoff_tables.trie.starts).diff().tolist()

    def _hold(self, tables: BackoffTables, vocabulary: Vocabulary, details: dict[str, Any]) -> Self:
        trie, log_probs, backoffs = tables
        tensors = {
            **{"words": trie.words, "first": trie.first},
            **{"log_probs": log_probs.data, "log_prob_codebook": log_probs.codebook},
            **{"backoffs": backoffs.data, "backoff_codebook": backoffs.codebook},
        }
        self._adopt(vocabulary)
        self.tables.set(**{name: tensor for name, tensor in tensors.items() if tensor is not None})
        self.details, self._summarised = details, None
        return self.eval()

    def _check(self) -> None:
        self.backoff_tables.check(len(self.vocabulary))

    # Queries

    @property
    def normalized(self) -> bool:
        return self.smoothing.penalty is None

    @property
    def context_length(self) -> int:
        return self.order - 1

    def event_log_probs(self, sentences: Packed, bos: bool = True) -> Tensor:
        log_probs, orders = self._query(sentences, bos)
        if (penalty := self.smoothing.penalty) is None:
            return log_probs
        lengths = sentences.lengths + 1
        longest = ranges(torch.full_like(lengths, 1 + bos), lengths).clamp(max=self.order)
        return log_probs + math.log(penalty) * (longest - orders)

    def event_orders(self, sentences: Packed, bos: bool = True) -> Tensor:
        return self._query(sentences, bos)[1].long()

    def _query(self, sentences: Packed, bos: bool) -> tuple[Tensor, Tensor]:
        opening, closing = self.vocabulary.bos_id if bos else None, self.vocabulary.eos_id
        return trie_ops.score(
            self.backoff_tables, sentences.ids, sentences.offsets, opening, closing
        )

    def start(self, batch_size: int, bos: bool = True) -> State:
        opening = self.vocabulary.bos_id if bos else None
        return (trie_ops.start(self.backoff_tables.trie, batch_size, opening),)

    def step(self, state: State, ids: Tensor) -> State:
        return (trie_ops.advance(self._blocks.tables.trie, state[0], ids),)

    def state_after(self, prompts: Sentences, bos: bool = True) -> State:
        trie, packed = self._blocks.tables.trie, self.vocabulary.encode(prompts).to(self.device)
        opening = self.vocabulary.bos_id if bos else None
        return (trie_ops.histories_after(trie, packed.ids, packed.offsets, opening),)

    def predict(self, state: State) -> Tensor:
        return trie_ops.next_log_probs(
            self._blocks.tables, state[0], len(self.vocabulary), self._factor
        )

    @property
    def sparse(self) -> bool:
        return True

    def predict_at(self, state: State, rows: Tensor, ids: Tensor) -> Tensor:
        return trie_ops.log_probs_at(self._blocks.tables, state[0], rows, ids, self._factor)

    def top_k(self, state: State, k: int) -> tuple[Tensor, Tensor]:
        check_integer("k", k, 1, len(self.vocabulary))
        return trie_ops.top_k(self._blocks, state[0], len(self.vocabulary), k, self._factor)

    def sample_next(self, state: State, generator: torch.Generator | None = None) -> Tensor:
        histories, draw_densely = state[0], super().sample_next
        rows = max(1, _DENSE_AT_ONCE // len(self.vocabulary))
        # A GPU draws a small batch faster densely, and then nothing waits for it.
        large = histories.is_cuda and len(histories) > rows
        if histories.is_cpu or (large and not torch.cuda.is_current_stream_capturing()):
            ids = trie_ops.sample_next(self._blocks, histories, generator, self._factor)
            if len(failed := (ids < 0).nonzero()[:, 0]):
                for part in failed.split(rows):
                    ids[part] = draw_densely((histories[part],), generator)
            return ids
        return torch.cat([draw_densely((part,), generator) for part in histories.split(rows)])

    @property
    def _factor(self) -> float:
        return self.smoothing.penalty or 1

    @property
    def _blocks(self) -> Blocks:
        """The tables with their summaries, made anew once the tables have been replaced."""
        key = self.tables._buffers.get("log_probs")
        if key is None or self._summarised is None or self._summarised.tables[1].data is not key:
            self._summarised = Blocks(self.backoff_tables)
        return self._summarised

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._summarised = None  # or it would keep the tables alive on the old device
        return super()._apply(fn, recurse)

    # Choosing among candidate words

    def viterbi(self, candidates: "WordLattices", beam: int = 64) -> list["BestWords"]:
        """The best words for each sentence, and their score. Up to order 3 the search is exact.

        Args:
            candidates: For each position of each sentence: a word, a list of words, or a mapping
                from words to log scores, which are added to the model's.
            beam: Above order 3, how many histories are kept at each position.
        """
        from seqprob.models.ngram.lattices import best_words

        return best_words(self, self.order, candidates, beam)

    def log_partition(self, candidates: "WordLattices", beam: int = 64) -> Tensor:
        """`[B]`: the log of the sum over all choices, or above order 3 a lower bound on it."""
        from seqprob.models.ngram.lattices import log_totals

        return log_totals(self, self.order, candidates, beam)

    def _search_on_cpu(self, choices: "Choices", **settings: Any) -> tuple[Tensor, Tensor]:
        from seqprob.ops.trie.cpu_search import search

        offsets, first, scores, tokens = choices
        ends = self.start(1)[0][0], self.vocabulary.eos_id
        candidates = first, scores, tokens.offsets, tokens.ids
        return search(
            self.backoff_tables, *ends, offsets, candidates, factor=self._factor, **settings
        )

    # New models from old

    def prune(self, threshold: float | None = None, *, size: int | None = None) -> Self:
        """A smaller model, by relative entropy (Stolcke 1998). Give one of the two arguments.

        Args:
            threshold: Drop n-grams whose loss alone would raise perplexity by less than this
                fraction, such as 1e-7.
            size: Keep at most this many n-grams, all the unigrams among them.
        """
        from seqprob.models.ngram import compression

        self._require_probabilities("be pruned by entropy")
        bos, eos = self.vocabulary.bos_id, self.vocabulary.eos_id
        tables = compression.prune(self.backoff_tables, bos, eos, threshold, size)
        return self._like(tables, {"pruned": {"threshold": threshold, "size": size}})

    def quantize(self) -> Self:
        """A smaller model, with 8 bits for each probability and back-off weight."""
        from seqprob.models.ngram import compression

        return self._like(compression.quantize(self.backoff_tables), {})

    @classmethod
    def interpolate(
        cls,
        models: Sequence["NGramLM"],
        valid: CorpusSource | None = None,
        weights: Sequence[float] | None = None,
    ) -> Self:
        """One back-off model for a linear mixture, over the words of all the models.

        It equals the mixture on every listed n-gram, and is renormalised elsewhere. Its `details`
        hold the weights and, given `valid`, its perplexity there beside the true mixture's.

        Args:
            models: Fitted n-gram models of any orders.
            valid: Text on which to learn the weights, unless they are given.
            weights: Positive, one for each model. They are scaled to sum to 1.
        """
        from seqprob.models.ngram import interpolation

        for model in models:
            if not isinstance(model, NGramLM):
                raise ValueError(f"only n-gram models can be merged, not {type(model).__name__}")
            model._require_probabilities("be interpolated")
        parts = [(model.backoff_tables, model.vocabulary) for model in models]
        return cls._of_tables("an interpolation", *interpolation.interpolate(parts, valid, weights))

    def _like(self, tables: BackoffTables, details: dict[str, Any]) -> Self:
        model = type(self)(self.order, self.smoothing, self.cutoffs, self._fixed, self._tokenizer)
        return model.to(self.device)._hold(tables, self.vocabulary, self.details | details)

    @classmethod
    def _of_tables(
        cls, source: str, tables: BackoffTables, vocabulary: Vocabulary, details: dict[str, Any]
    ) -> Self:
        model = cls(tables.trie.order, External(source)).to(tables.trie.device)
        return model._hold(tables, vocabulary, details)

    def _require_probabilities(self, purpose: str) -> None:
        if not self.normalized:
            raise ValueError(f"stupid back-off gives no probabilities, so it cannot {purpose}")

    # Files

    @classmethod
    def from_arpa(
        cls,
        path: PathLike,
        vocabulary: VocabularySource = None,
        tokenizer: TokenizerSource = None,
        encoding: str = "utf-8",
    ) -> Self:
        """Read an ARPA file, plain or compressed. See `seqprob.load`."""
        from seqprob.models.ngram.arpa import read_arpa

        return cls._of_tables("an ARPA file", *read_arpa(path, vocabulary, tokenizer, encoding), {})

    def check_save(self, path: PathLike) -> None:
        if inner_extension(path) != ".arpa":
            super().check_save(path)
        else:
            self._require_probabilities("be written as ARPA")

    def save(self, path: PathLike) -> None:
        """Write ARPA if the name ends in `.arpa`, `.arpa.gz` or the like, and else safetensors."""
        self.check_save(path)
        if inner_extension(path) != ".arpa":
            return super().save(path)
        from seqprob.models.ngram.arpa import write_arpa

        write_arpa(path, self.backoff_tables, self.vocabulary)
