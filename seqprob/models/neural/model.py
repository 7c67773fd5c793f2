"""The neural language model."""

import inspect
import json
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from seqprob import training
from seqprob.contracts import State
from seqprob.data import Packed, TokenizerSource, VocabularySource
from seqprob.models.base import BaseLM
from seqprob.models.neural.adaptive import AdaptiveLayers
from seqprob.models.neural.architectures import Architecture
from seqprob.models.neural.architectures.conformance import check_architecture
from seqprob.models.neural.lanes import LaneBatches
from seqprob.models.neural.network import Network
from seqprob.models.neural.objective import Objective
from seqprob.models.neural.plan import Plan
from seqprob.models.neural.windows import opening_id, passages, rows_from, windows
from seqprob.models.trained import TrainedModel
from seqprob.ops.segments import offsets_of
from seqprob.runtime.checks import check_number
from seqprob.runtime.files import PathLike

_SCORING_EVENTS = 1 << 13
_DOCUMENT_EVENTS = 1 << 15  # in a batch of whole documents, which is read in slices
_LONGEST_PASSAGE = 4096
_HELD_OUT = 0.05
_FEWEST_TO_SPLIT = 100  # rows


class NeuralLM(TrainedModel, BaseLM):  # type: ignore[override]
    """A network between word embeddings and a softmax layer.

    Training keeps the epoch that does best on held-out text. Scores are exact: only the training
    loss samples the vocabulary. A setting left at None follows the architecture and the size of the
    text; `details` has what was chosen, and each epoch's held-out perplexity.

    Args:
        architecture: "lbl", "feedforward", "rnn", "lstm", "transformer", or a subclass of
            `Architecture`.
        epochs: The most passes over the training text.
        width: The size of the embeddings and of the features.
        layers: How many layers the network has.
        options: More arguments of the architecture, such as context, hidden, heads or weight_drop.
        protocol: "sentence", or "stream" to carry the state through each document.
        tied: Whether the embeddings are also the weights of the softmax layer.
        softmax: "full" or "adaptive". By default it is adaptive above 20,000 words.
        cutoffs: The ranks in frequency at which the adaptive softmax's bands start.
        dropout: The share of units dropped before, between and after the layers in training.
        embedding_dropout: The share of the words whose embeddings a training batch goes without.
        activation_penalty: The weight in the training loss of the features' mean square.
        temporal_penalty: The same for their change from one word to the next.
        learning_rate: AdamW's rate at its peak.
        weight_decay: AdamW's decay of the weight matrices.
        averaging: Keep a moving average of the weights over about this many epochs.
        patience: Stop after this many epochs with no better held-out perplexity. 0 never does.
        batch_tokens: Tokens in a training batch, on all ranks together.
        window: The most tokens that a gradient passes through. Scoring reads any length.
        candidates: About how many words each training batch is scored against. From the size of
            the vocabulary up, the loss is exact.
        precision: Of training: "32-true", "bf16-mixed" or "16-mixed".
        seed: For the initial weights, the batches, dropout and the candidates.
        checkpoints: A folder for the best model so far, and for a checkpoint from which the same
            fit resumes.
        log_dir: A folder for the losses and the learning rate.
        log_format: "csv" or "tensorboard".
        trainer: Arguments of Lightning's Trainer, such as max_steps or accumulate_grad_batches.
        vocabulary: Fixed words and ids; by default, those of the training text.
        tokenizer: How text is cut; by default, as the vocabulary or a given `Corpus` was.
    """

    _shaping_details = ("width", "layers", "cutoffs", "options", "dropout", "embedding_dropout")

    def __init__(
        self,
        architecture: type[Architecture] | str = "lstm",
        epochs: int | None = None,
        width: int | None = None,
        layers: int | None = None,
        options: dict[str, Any] | None = None,
        protocol: str = "sentence",
        tied: bool = True,
        softmax: str | None = None,
        cutoffs: list[int] | None = None,
        dropout: float | None = None,
        embedding_dropout: float | None = None,
        activation_penalty: float | None = None,
        temporal_penalty: float = 0.0,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        averaging: float = 0.0,
        patience: int = 4,
        batch_tokens: int | None = None,
        window: int | None = None,
        candidates: int | None = None,
        precision: str = "32-true",
        seed: int = 0,
        checkpoints: PathLike | None = None,
        log_dir: PathLike | None = None,
        log_format: str = "csv",
        trainer: dict[str, Any] | None = None,
        vocabulary: VocabularySource = None,
        tokenizer: TokenizerSource = None,
    ) -> None:
        super().__init__(vocabulary, tokenizer)
        self._body_class = Architecture.of(architecture)
        self.architecture, self.options = self._body_class.name, _checked(self._body_class, options)
        self.width, self.layers, self.protocol, self.tied = width, layers, protocol, tied
        self.softmax, self.cutoffs = softmax, list(cutoffs) if type(cutoffs) is tuple else cutoffs
        self.dropout, self.embedding_dropout = dropout, embedding_dropout
        self.activation_penalty, self.temporal_penalty = activation_penalty, temporal_penalty
        self.epochs, self.learning_rate, self.weight_decay = epochs, learning_rate, weight_decay
        self.averaging, self.patience, self.precision = averaging, patience, precision
        self.batch_tokens, self.window, self.candidates = batch_tokens, window, candidates
        self.seed = seed
        self._set_run(checkpoints, log_dir, log_format, trainer)
        check_number("temporal_penalty", temporal_penalty, 0, closed=True)
        self._recipe(Plan.choose(self.settings(), words=4, tokens=1))  # they check the rest

    @property
    def carries_state(self) -> bool:
        return self.protocol == "stream"

    @property
    def context_length(self) -> int | None:
        self.require_fitted()
        return self.network.body.context_length

    def _restore(self, settings: dict[str, Any]) -> None:
        super()._restore(settings)
        self._body_class = Architecture.of(self.architecture)

    def _recipe(self, plan: Plan) -> training.Recipe:
        return training.Recipe(
            plan.epochs,
            plan.learning_rate,
            plan.weight_decay,
            seed=self.seed,
            patience=self.patience,
            averaging=self.averaging,
            precision=self.precision,
        )

    def _build(self) -> None:
        if not self.details:  # `_fit` makes the plan, once it has the text
            return
        plan = Plan.of(self.details)
        with training.seeded(self.seed, torch.device("cpu")):
            sizes = int(plan.width), int(plan.layers), float(plan.dropout)
            body = self._body_class(*sizes, **plan.options | (self.options or {}))
            self.network = Network(self.vocabulary, body, plan, self.tied).to(self.device)

    def _fit(self, train: Packed, valid: Packed | None) -> None:
        plan = Plan.choose(self.settings(), len(self.vocabulary), train.event_count)
        self.details = asdict(plan)
        self._build()
        check_architecture(self.network.body, int(plan.width), self.device)
        cut, width, longest, events = windows, plan.window, _SCORING_EVENTS, _SCORING_EVENTS
        if self.carries_state:
            # Each passage starts with no past, as a sentence scored alone does.
            cut, longest, events = passages, _LONGEST_PASSAGE, _DOCUMENT_EVENTS
            width = max(min(train.event_count // 200, longest), 2 * plan.window)
        rows = cut(train, self.vocabulary, width, cut_some=True)
        held_out = None if valid is None else cut(valid, self.vocabulary, longest)
        if held_out is None and len(rows) >= _FEWEST_TO_SPLIT:
            rows, held_out = rows.split(_HELD_OUT)
        batches = (
            LaneBatches(rows, plan.batch_tokens, plan.window)
            if self.carries_state
            else training.LengthBatches(rows, plan.batch_tokens, shuffle=True),
            None if held_out is None else training.LengthBatches(held_out, events),
        )
        objective = Objective(self.network, rows, self.vocabulary, plan, self.temporal_penalty)
        self._train(self.network, objective, batches, self._recipe(plan), [rows, held_out])

    def _record(self, held_out_losses: list[float]) -> None:
        losses = torch.tensor(held_out_losses, dtype=torch.float64)
        self.details["held_out_perplexities"] = losses.exp().tolist()

    def _check(self) -> None:
        super()._check()
        if isinstance(self.network.words, AdaptiveLayers):
            self.network.words.check()

    def start(self, batch_size: int, bos: bool = True) -> State:
        ids = torch.full((batch_size,), opening_id(self.vocabulary, bos), device=self.device)
        return self._read(ids[:, None], None)

    def step(self, state: State, ids: Tensor) -> State:
        return self._read(ids[:, None], state[1:])

    def steps(self, state: State, ids: Tensor) -> State:
        return self._read(ids, state[1:])

    def next_sentence(self, state: State) -> State:
        if not self.carries_state:
            return super().next_sentence(state)
        return self.step(
            state, torch.full((len(state[0]),), self.vocabulary.eos_id).to(self.device)
        )

    def predict(self, state: State) -> Tensor:
        return self.network.words.distribution(state[0])

    def event_log_probs(self, sentences: Packed, bos: bool = True) -> Tensor:
        return self._log_probs(sentences, bos, _SCORING_EVENTS)

    def stream_log_probs(
        self, sentences: Packed, carried: State | None = None
    ) -> tuple[Tensor, State | None]:
        """What is carried is the memory before the last `</s>` was read."""
        if not (self.carries_state and len(sentences)):
            return self.event_log_probs(sentences), carried
        # A document is scored as one long sentence, with `</s>` among its words.
        starts = sentences.event_offsets[sentences.document_offsets[:-1]]
        rows = rows_from(sentences, self.vocabulary, starts)
        numbers = torch.arange(len(rows), device=self.device)
        values, carried = self.network.log_probs(rows.select(numbers[:1]), carried)
        if len(rows) == 1:
            return values, carried
        middle = rows.select(numbers[1:-1]).without_edge([self.vocabulary.bos_id], opening=True)
        middle = middle.without_edge([self.vocabulary.eos_id], opening=False)
        last, carried = self.network.log_probs(rows.select(numbers[-1:]))
        return torch.cat([values, self._log_probs(middle, True, _DOCUMENT_EVENTS), last]), carried

    def _log_probs(self, sentences: Packed, bos: bool, events: int) -> Tensor:
        def score(batch: Packed) -> Tensor:
            ids = batch.stream(opening_id(self.vocabulary, bos), self.vocabulary.eos_id)
            return self.network.log_probs(Packed(ids, offsets_of(batch.lengths + 2)))[0]

        return self.in_length_batches(sentences, score, events)

    def _read(self, ids: Tensor, memory: State | None) -> State:
        features, memory = self.network(ids, memory)
        return self.network.drop(features[:, -1:])[:, 0], *memory


def _checked(body_class: type[Architecture], options: Any) -> dict[str, Any] | None:
    """The options as a model file would give them back, if the architecture takes them."""
    try:
        options = json.loads(json.dumps(options, default=lambda number: number.item()))
        inspect.signature(body_class).bind(1, 1, 0.0, **({} if options is None else options))
    except (TypeError, AttributeError, RuntimeError) as error:
        known = ", ".join(list(inspect.signature(body_class).parameters)[3:]) or "none"
        raise ValueError(
            f"{body_class.name} is made from a width, layers, dropout and options of plain data "
            f"(it has {known}); {error}"
        ) from None
    return options
