"""A linear mixture of any language models."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from seqprob.contracts import LanguageModel, State
from seqprob.data import (
    CorpusSource,
    Packed,
    TokenizerSource,
    VocabularySource,
)
from seqprob.models.base import BaseLM
from seqprob.models.loading import model_class
from seqprob.models.mixture import fitting, parts
from seqprob.models.mixture.fitting import Text
from seqprob.models.mixture_weights import scaled_weights
from seqprob.models.saved import SavedModel, describe_model, is_unfitted
from seqprob.models.tables import Tables
from seqprob.models.word_maps import WordMap
from seqprob.ops.logspace import logaddexp
from seqprob.runtime.files import PathLike

_HELD_OUT = 0.05


class MixtureLM(BaseLM):
    """P(word | history) = the sum over the models of weight * P(word | history).

    The vocabulary holds the words of all the models. Each divides its `<unk>` mass among `<unk>`
    and the words that it lacks.

    Args:
        models: Language models, fitted or not. The mixture holds them, and makes no copies.
        weights: 0 or more for each model; they are scaled to sum to 1. By default `fit` learns
            them. With them, a mixture of fitted models is ready without `fit`.
        by_context: Learn weights that depend on the word before.
        vocabulary: Fixed words and ids, for the mixture and the models that it fits.
        tokenizer: How text is cut; by default, as the models cut it.
    """

    def __init__(
        self,
        models: Sequence[LanguageModel] | None = None,
        weights: Sequence[float] | Tensor | None = None,
        by_context: bool = False,
        vocabulary: VocabularySource = None,
        tokenizer: TokenizerSource = None,
    ) -> None:
        super().__init__(vocabulary, tokenizer)
        components = parts.checked_components(models)
        if not isinstance(by_context, bool):
            raise ValueError(f"by_context must be True or False, not {by_context!r}")
        if weights is not None:
            scaled_weights(weights, len(components), zeros=True)
            if by_context:
                raise ValueError("weights by context are learned, so they cannot also be given")
        self._given_weights = None if weights is None else list(map(float, weights))
        self.by_context, self.tables = by_context, Tables()
        self._maps: list[WordMap] = []
        self._state_sizes: list[int] = []
        if components:
            self.to(components[0].device)
        self.models = nn.ModuleList(components)
        if weights is not None and not any(map(is_unfitted, components)):
            self.fit()

    @property
    def weights(self) -> Tensor:
        """`[M]`: the weights for a sentence alone. With `by_context`, those after a rare word."""
        self.require_fitted()
        return self.tables.weights[0]

    @property
    def stream_weights(self) -> Tensor:
        """`[M]`: the same for a document's later sentences, under the `stream` protocol."""
        self.require_fitted()
        return self.tables.weights[1]

    @property
    def carries_state(self) -> bool:
        return any(model.carries_state for model in self._components)

    @property
    def context_length(self) -> int | None:
        lengths = [model.context_length for model in self._components]
        return None if None in lengths else max([int(self.by_context), *filter(None, lengths)])

    @property
    def _components(self) -> list[LanguageModel]:
        return cast(list[LanguageModel], list(self.models))

    def _mapped(self) -> list[tuple[LanguageModel, WordMap]]:
        """Each model with its map, which is made anew if the model was since moved or refitted."""
        vocabulary, models = self.vocabulary, self._components
        if len(self._maps) != len(models) or any(
            words.own is not model.vocabulary or words.ids.device != self.device
            for model, words in zip(models, self._maps, strict=True)
        ):
            self._maps = [parts.word_map(model, vocabulary) for model in models]
        return list(zip(models, self._maps, strict=True))

    # Fitting

    def fit(
        self,
        train: CorpusSource | Packed | None = None,
        valid: CorpusSource | Packed | None = None,
    ) -> Self:
        """Fit the models that came unfitted, and learn the weights by EM.

        Args:
            train: For those models only. The others stay as they are.
            valid: Held-out text, for them and for the weights. Without it, the models are fitted
                twice: first on most of `train`, so that the rest can teach the weights.
        """
        models, learns = self._components, self._given_weights is None
        earlier = self.details.get("fitted_models", [])
        places = fitting.places_to_fit(models, earlier, train is not None)
        if learns and valid is None and (train is None or len(places) < len(models)):
            raise ValueError("give valid: text that no fitted model has seen, to learn weights on")
        tokenizer = parts.chosen_tokenizer([self, *models]) or getattr(train, "tokenizer", None)
        text, held = (fitting.read(t, tokenizer) for t in (train if places else None, valid))
        details = {"fitted_models": sorted({*earlier, *places})}
        # A failure must not leave old weights over new models.
        self._vocabulary, self.details = None, details

        def fit_models(train: Text | None, valid: Text | None) -> None:
            for place in places:
                fitting.fit_component(models[place], train, valid, self._fixed, tokenizer)

        rest = text
        if learns and held is None and text is not None and len(lines := text.wrapped()) > 1:
            rest, held = lines.split(_HELD_OUT)
        fit_models(rest, held)
        held = held if learns else None
        scores = [] if held is None else fitting.held_out_scores(models, self._fixed, held)
        if rest is not text:
            fit_models(text, None)
        with self._fitting(self._fixed or parts.united(models), details):
            self._mapped()
            self._set_weights(scores, held)
        return self.eval()

    def _set_weights(self, scores: list[Tensor], held: Text | None) -> None:
        count, size = len(self.models), len(self.vocabulary)
        if held is None:
            usual = scaled_weights(self._given_weights or [1] * count, count, True).repeat(2, 1)
            by_word = usual[:, None].repeat(1, size, 1) if self.by_context else None
        else:
            usual, by_word = fitting.learn(scores, held, self.vocabulary, self.by_context)
        self.tables.set(weights=usual, **({} if by_word is None else {"by_word": by_word.float()}))
        self.details |= {"weights": usual[0].tolist(), "stream_weights": usual[1].tolist()}

    # Saving

    def settings(self) -> dict[str, Any]:
        models = list(map(describe_model, self._components))
        return {"models": models, "weights": self._given_weights, "by_context": self.by_context}

    def extra_repr(self) -> str:
        return f"weights={self._given_weights}, by_context={self.by_context}"

    def _restore(self, settings: dict[str, Any]) -> None:
        """Only the kinds matter here: each model takes on its own saved settings next."""
        kinds = [entry["kind"] for entry in settings["models"]]
        models = self._components
        if kinds != [describe_model(model)["kind"] for model in models]:
            models = parts.checked_components(cast(Any, [model_class(kind)() for kind in kinds]))
        self.models = nn.ModuleList(models).to(self.device)
        self._given_weights, self.by_context = settings["weights"], bool(settings["by_context"])

    def _build(self) -> None:
        self._maps, self._state_sizes = [], []

    def _check(self) -> None:
        count = len(self._mapped())
        shapes = {"weights": (2, count), "by_word": (2, len(self.vocabulary), count)}
        if set(self.tables.names()) != set(islice(shapes, 1 + self.by_context)):
            raise ValueError("the mixture's weights are incomplete")
        for name in self.tables.names():
            table = getattr(self.tables, name)
            if table.shape != shapes[name] or not table.is_floating_point():
                raise ValueError("the weights do not fit the mixture's models")
            if not ((table >= 0).all() and ((table.sum(-1) - 1).abs() < 1e-4).all()):
                raise ValueError("the mixture's weights do not sum to 1")

    def check_save(self, path: PathLike) -> None:
        super().check_save(path)
        for model in self.modules():
            if isinstance(model, LanguageModel) and not isinstance(model, SavedModel):
                raise ValueError(
                    f"a {type(model).__name__} cannot be saved, so nor can its mixture"
                )

    def save(self, path: PathLike) -> None:
        """Write one safetensors file that holds all the models."""
        self.check_save(path)
        super().save(path)

    # A state is the models' states, then whether the sentence follows another, and the word before.

    def start(self, batch_size: int, bos: bool = True) -> State:
        states = [model.start(batch_size, bos) for model, _ in self._mapped()]
        later = torch.zeros(batch_size, dtype=torch.bool, device=self.device)
        return _joined(states, later, torch.full_like(later, self._opening(bos), dtype=torch.long))

    def step(self, state: State, ids: Tensor) -> State:
        states = [model.step(own, words.own_ids(ids)) for model, words, own in self._split(state)]
        return _joined(states, state[-2], ids.clone())

    def steps(self, state: State, ids: Tensor) -> State:
        states = [model.steps(own, words.own_ids(ids)) for model, words, own in self._split(state)]
        return _joined(states, state[-2], ids[:, -1].clone())

    def next_sentence(self, state: State) -> State:
        states = [model.next_sentence(own) for model, _, own in self._split(state)]
        later, before = state[-2:]
        return _joined(states, torch.ones_like(later), torch.full_like(before, self._opening(True)))

    def predict(self, state: State) -> Tensor:
        tables = (words.spread(model.predict(own)) for model, words, own in self._split(state))
        return _weighted_sum(tables, self._log_weights(*state[-2:])[..., None])

    def predict_at(self, state: State, rows: Tensor, ids: Tensor) -> Tensor:
        scores = (
            words.divide(model.predict_at(own, rows, words.own_ids(ids)), ids)
            for model, words, own in self._split(state)
        )
        return _weighted_sum(scores, self._log_weights(state[-2][rows], state[-1][rows]))

    def _split(self, state: State) -> Iterator[tuple[LanguageModel, WordMap, State]]:
        if not self._state_sizes:
            self._state_sizes = [len(model.start(1)) for model in self._components]
        tensors = iter(state)
        for (model, words), size in zip(self._mapped(), self._state_sizes, strict=True):
            yield model, words, tuple(islice(tensors, size))

    def _opening(self, bos: bool) -> int:
        """What stands for the word before the first. No event follows `</s>`: it has no weights."""
        return self.vocabulary.bos_id if bos else self.vocabulary.eos_id

    def _log_weights(self, later: Tensor, before: Tensor) -> Tensor:
        """`[M, N]`."""
        if self.by_context:
            return self.tables.by_word[later.long(), before].log().T
        return self.tables.weights.log().float().T[:, later.long()]

    # Whole sentences

    def event_log_probs(self, sentences: Packed, bos: bool = True) -> Tensor:
        scores = (
            model.event_log_probs(words.own_sentences(sentences), bos)
            for model, words in self._mapped()
        )
        later = torch.zeros(sentences.event_count, dtype=torch.bool, device=self.device)
        return self._mix_events(scores, sentences, later, bos)

    def stream_log_probs(
        self, sentences: Packed, carried: State | None = None
    ) -> tuple[Tensor, State | None]:
        if not (self.carries_state and len(sentences)):
            return self.event_log_probs(sentences), carried
        each = [None] * len(self.models) if carried is None else parts.split_carried(carried)
        results = [
            model.stream_log_probs(words.own_sentences(sentences), own)
            for (model, words), own in zip(self._mapped(), each, strict=True)
        ]
        scores, states = zip(*results, strict=True)
        later = fitting.later_events(sentences, carried is not None)
        return self._mix_events(scores, sentences, later, True), parts.join_carried(states)

    def _mix_events(
        self, scores: Iterable[Tensor], sentences: Packed, later: Tensor, bos: bool
    ) -> Tensor:
        events = sentences.events(self.vocabulary.eos_id)
        before = fitting.words_before(sentences, self._opening(bos))
        divided = (
            words.divide(s, events) for (_, words), s in zip(self._mapped(), scores, strict=True)
        )
        return _weighted_sum(divided, self._log_weights(later, before))


def _joined(states: Iterable[State], later: Tensor, before: Tensor) -> State:
    return *chain.from_iterable(states), later, before


def _weighted_sum(log_probs: Iterable[Tensor], log_weights: Tensor) -> Tensor:
    """A running sum, so that only one model's `[B, V]` is held beside it."""
    terms = (term + weight for term, weight in zip(log_probs, log_weights, strict=True))
    total = next(terms)
    for term in terms:
        # Torch's own sum is faster, but its gradient is NaN where both terms are -inf.
        total = (logaddexp if total.requires_grad or term.requires_grad else torch.logaddexp)(
            total, term
        )
    return total
