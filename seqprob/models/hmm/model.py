"""The hidden Markov model."""

import json
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor

from seqprob import ops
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
from seqprob.models.hmm import given, inference
from seqprob.models.hmm.baum_welch import baum_welch
from seqprob.models.hmm.estimation import Estimator, tag_counts
from seqprob.models.hmm.inference import Decoding
from seqprob.models.hmm.parameters import Parameters
from seqprob.models.hmm.starts import starts
from seqprob.models.tables import Tables
from seqprob.ops.logspace import log_matmul, log_softmax
from seqprob.ops.segments import split_list
from seqprob.runtime.checks import check_integer, check_number, check_seed
from seqprob.runtime.generators import seeded_generator
from seqprob.runtime.progress import progress

_MOST_STATES = 4096
_FEWEST_AT_ONCE = 64  # tokens, for which the forward kernel repays its fixed cost


class HMM(BaseLM):
    """A first-order hidden Markov model over words or any other symbols.

    `fit` counts if the sentences are tagged, and otherwise runs Baum-Welch.

    Args:
        states: How many hidden states. Tags or a lexicon bring their own instead.
        iterations: The most Baum-Welch iterations from each start.
        tolerance: Stop once an iteration gains less than this, in nats per event.
        restarts: How many starts to try. The best is kept, by held-out text if given. They are
            random, but on a large vocabulary the first is made of word classes.
        seed: Seeds the random starts.
        transition_prior: A count added to every transition.
        emission_prior: A count added to every word in every state.
        smoothing: How far rare words borrow the states of other rare words, as a count. Above 0,
            words seen once also teach `<unk>`. At 0 the tables are those of Baum-Welch itself.
        end: Whether the model predicts where a sentence ends, as a perplexity requires.
        lexicon: A tag dictionary: for some words, the only states that may emit them.
        vocabulary: Fixed words and ids; by default, those of the training text.
        tokenizer: How text is cut; by default, on white space.

    Attributes:
        history: The objective at each iteration of the kept Baum-Welch run, in nats per event.
    """

    shares_work = True

    def __init__(
        self,
        states: int = 64,
        iterations: int = 100,
        tolerance: float = 1e-4,
        restarts: int = 1,
        seed: int = 0,
        transition_prior: float = 0.1,
        emission_prior: float = 0.001,
        smoothing: float = 3.0,
        end: bool = True,
        lexicon: dict[str, list[str]] | None = None,
        vocabulary: VocabularySource = None,
        tokenizer: TokenizerSource = None,
    ) -> None:
        super().__init__(vocabulary, tokenizer)
        check_integer("states", states, 1, _MOST_STATES)
        check_integer("iterations", iterations, 1)
        check_integer("restarts", restarts, 1)
        check_seed(seed)
        check_number("tolerance", tolerance, 0, closed=True)
        check_number("transition_prior", transition_prior, 0, closed=True)
        check_number("emission_prior", emission_prior, 0, closed=True)
        check_number("smoothing", smoothing, 0, closed=True)
        if not isinstance(end, bool):
            raise ValueError(f"end must be True or False, not {end!r}")
        self.states, self.iterations, self.tolerance = states, iterations, tolerance
        self.restarts, self.seed, self.end = restarts, seed, end
        self.transition_prior, self.emission_prior = transition_prior, emission_prior
        self.smoothing, self.lexicon = smoothing, given.checked_lexicon(lexicon)
        self.tables = Tables()
        self.history: list[float] = []

    @classmethod
    def from_tables(
        cls,
        initial: Any,
        transitions: Any,
        emissions: Any,
        final: Any = None,
        *,
        symbols: Iterable[str] | None = None,
        state_names: Iterable[str] | None = None,
        partial: bool = False,
        **settings: Any,
    ) -> Self:
        """A model with the given probabilities, which it keeps as float64 logs.

        Args:
            initial: `[S]`: P(first state).
            transitions: `[S, S]`: P(to | from), a row for each state that is left.
            emissions: `[S, V]`: P(symbol | state).
            final: `[S]`: P(end | state). Without it, a sequence is scored given its length.
            symbols: V strings; by default "0", "1" and so on. Integers are read as their indices.
            state_names: S strings; by default "0", "1" and so on.
            partial: Allow rows that sum to less than 1, as an excerpt of larger tables does.
            settings: For the constructor, where `refine` is to use them.
        """
        arcs, rows = given.tables_of(initial, transitions, emissions, final, partial)
        words = given.distinct_names("symbols", symbols, len(rows))
        model = cls(states=rows.shape[1], end=final is not None, **settings)
        vocabulary = Vocabulary.of(words, model._tokenizer)
        if min(vocabulary.bos_id, vocabulary.eos_id, len(vocabulary) - 2) < len(words):
            raise ValueError("symbols must differ once normalised, and include no <s> or </s>")
        model._adopt(vocabulary)
        rows = torch.nn.functional.pad(
            rows, (0, 0, 0, len(vocabulary) - len(rows)), value=-math.inf
        )
        model._set(
            Parameters(arcs, rows), given.distinct_names("state_names", state_names, model.states)
        )
        return model.eval()

    @property
    def log_tables(self) -> Parameters:
        """The log-probabilities: `transitions[S + 1, S + 1]` and `emissions[V, S]`."""
        self.require_fitted()
        return Parameters(self.tables.transitions, self.tables.emissions)

    @property
    def state_names(self) -> list[str]:
        self.require_fitted()
        return json.loads(self.tables.labels.cpu().numpy().tobytes())

    @property
    def normalized(self) -> bool:
        return self.end and (
            self._vocabulary is None or given.sums_to_one(self.log_tables, self.end)
        )

    def _set(self, parameters: Parameters, names: list[str]) -> None:
        self.tables.set(
            transitions=parameters.transitions.contiguous(),
            emissions=parameters.emissions.contiguous(),
            without_context=parameters.without_context(self.end),
            labels=torch.frombuffer(bytearray(json.dumps(names).encode()), dtype=torch.uint8),
        )

    def _check(self) -> None:
        if set(self.tables.names()) != {"transitions", "emissions", "without_context", "labels"}:
            raise ValueError("the HMM's tables are incomplete")
        names = self.state_names
        size = len(given.distinct_names("the state names", names, len(names))) + 1
        shapes = (size, size), (len(self.vocabulary), size - 1), (size,)
        dtype = self.tables.emissions.dtype
        for table, shape in zip(
            (*self.log_tables, self.tables.without_context), shapes, strict=True
        ):
            if table.shape != shape or table.dtype != dtype or size < 2:
                raise ValueError("the HMM's tables do not fit its states and vocabulary")
            if dtype not in (torch.float32, torch.float64) or not (table < 0.01).all():
                raise ValueError("the HMM's tables are not log-probabilities")

    # Estimation

    def _estimator(self, train: Packed, names: list[str], dtype: torch.dtype) -> Estimator:
        check_integer("the number of states", len(names), 1, _MOST_STATES)
        allowed = given.allowed_emissions(self.vocabulary, names, self.lexicon).to(self.device)
        counts = train.event_counts(len(self.vocabulary), self.vocabulary.eos_id).to(dtype)
        priors = self.transition_prior, self.emission_prior, self.smoothing
        return Estimator(allowed, counts, self.vocabulary, self.end, *priors)

    def _lexicon_tags(self) -> list[str]:
        return sorted({tag for tags in (self.lexicon or {}).values() for tag in tags})

    def _fit(self, train: Packed, valid: Packed | None) -> None:
        names = list(dict.fromkeys([*train.tag_names, *self._lexicon_tags()]))
        names = names or list(map(str, range(self.states)))
        estimator = self._estimator(train, names, torch.float32)
        if train.tags is not None:
            self.history = []
            counts = tag_counts(train, train.tags, len(self.vocabulary), len(names))
            return self._set(estimator.smooth(counts), names)
        points = starts(
            estimator, train, self.vocabulary, not self.lexicon, self.restarts, self.seed
        )
        self._climb(points, self.restarts, estimator, train, valid, names)

    def refine(self, train: CorpusSource, valid: CorpusSource | None = None) -> Self:
        """Run Baum-Welch from the present tables, keeping the vocabulary and the states.

        Transitions that are impossible stay so, whatever the prior.
        """
        start, names, vocabulary = self.log_tables, self.state_names, self.vocabulary
        if unknown := set(self._lexicon_tags()) - set(names):
            raise ValueError(f"the lexicon names the state {min(unknown)!r}, which the model lacks")

        def encode(text: CorpusSource) -> Packed:
            return vocabulary.encode_corpus(text).to(self.device)

        sentences, held_out = encode(train), None if valid is None else encode(valid)
        estimator = self._estimator(sentences, names, start.emissions.dtype)
        estimator = replace(estimator, possible_arcs=start.transitions.isfinite())
        self._climb([start], 1, estimator, sentences, held_out, names)
        return self

    def _climb(
        self,
        points: Iterable[Parameters],
        count: int,
        estimator: Estimator,
        train: Packed,
        valid: Packed | None,
        names: list[str],
    ) -> None:
        limits = self.iterations, self.tolerance
        with progress("Baum-Welch", count * self.iterations) as advance:
            runs = (baum_welch(p, estimator, train, valid, *limits, advance) for p in points)
            best = max(runs, key=lambda run: run.merit)
        self._set(best.parameters, names)
        self.history = best.history

    # The language model. A state is `[B, S + 1]`: the log-probability of each next state, or end.

    def _start_row(self, bos: bool) -> Tensor:
        transitions = self.log_tables.transitions
        return transitions[-1] if bos else self.tables.without_context

    def start(self, batch_size: int, bos: bool = True) -> State:
        return (self._start_row(bos).double().repeat(batch_size, 1),)

    def step(self, state: State, ids: Tensor) -> State:
        transitions, emissions = self.log_tables
        current = log_softmax(state[0][:, :-1] + emissions[ids], 1)
        return (log_matmul(current, transitions[:-1]),)

    def steps(self, state: State, ids: Tensor) -> State:
        transitions, emissions = self.log_tables
        arcs = transitions[:-1].double()
        # With forbidden arcs, a state whose marginal underflows may be the only one that can go on.
        if ids.shape[1] < _FEWEST_AT_ONCE or not arcs[:, :-1].isfinite().all():
            return super().steps(state, ids)
        marginals = ops.marginals(emissions[ids].double(), arcs[:, :-1], state[0][:, :-1])
        return (log_matmul(marginals[:, -1].log(), arcs),)

    def predict(self, state: State) -> Tensor:
        emissions = self.log_tables.emissions
        log_probs = log_matmul(state[0][:, :-1], emissions.T).to(emissions.dtype)
        log_probs[:, self.vocabulary.eos_id] = state[0][:, -1]
        return log_probs

    def event_log_probs(self, sentences: Packed, bos: bool = True) -> Tensor:
        return self.log_tables.event_log_probs(sentences, self._start_row(bos))

    # The hidden states

    def decode(self, sentences: Sentences) -> Decoding:
        """The likeliest states of each sentence, by Viterbi."""
        packed, names = self.vocabulary.encode(sentences).to(self.device), self.state_names
        states, log_probs = inference.best_states(self.log_tables, packed)
        paths = split_list(states.tolist(), packed.offsets)
        return Decoding([[names[s] for s in path if s >= 0] for path in paths], log_probs)

    def posteriors(self, sentences: Sentences) -> list[Tensor]:
        """For each sentence, `[T, S]`: P(the state at each token | the sentence)."""
        packed = self.vocabulary.encode(sentences).to(self.device)
        return split_list(inference.state_posteriors(self.log_tables, packed), packed.offsets)

    def joint_log_probs(self, tagged: Sentences) -> Tensor:
        """`[B]`, float64: log P(words, states) of sentences that are lists of `(word, state)`."""
        packed, names = self.vocabulary.encode(tagged).to(self.device), self.state_names
        if packed.tags is None and len(packed.ids):
            raise ValueError("joint_log_probs takes sentences that are lists of (word, state)")
        if unknown := set(packed.tag_names) - set(names):
            raise ValueError(f"the model has no state named {min(unknown)!r}")
        numbers = packed.offsets.new_tensor([names.index(name) for name in packed.tag_names])
        states = numbers if packed.tags is None else numbers[packed.tags]
        return inference.joint_log_probs(self.log_tables, packed, states)

    def sample(
        self, count: int = 1, max_length: int = 100, seed: int | None = None
    ) -> list[list[tuple[str, str]]]:
        """Sentences of `(word, state)`, cut at `max_length`, which a model with no end reaches."""
        check_integer("count", count, 0)
        check_integer("max_length", max_length, 1)
        if not given.sums_to_one(self.log_tables, self.end):
            raise ValueError("cannot sample from partial tables, whose rows do not sum to 1")
        generator = seeded_generator(seed, self.device)
        drawn, states = inference.draw(self.log_tables, self.end, count, max_length, generator)
        words = map(self.vocabulary.words.__getitem__, drawn.ids.tolist())
        names = map(self.state_names.__getitem__, states.tolist())
        return split_list(list(zip(words, names, strict=True)), drawn.offsets)
