"""A linear mixture of any language models."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from seqprob.contracts import LanguageModel, State
from seqprob.data import (
    Corpus,
    CorpusSource,
    Packed,
    Tokenizer,
    TokenizerSource,
    Vocabulary,
    VocabularySource,
    as_corpus,
)
from seqprob.evaluation.scoring import Protocol, event_scores
from seqprob.models import mixture_parts as parts
from seqprob.models.base import BaseLM
from seqprob.models.loading import model_class
from seqprob.models.mixture_weights import learn_context_weights, learn_weights, scaled_weights
from seqprob.models.saved import SavedModel
from seqprob.models.tables import Tables
from seqprob.models.word_maps import WordMap
from seqprob.ops.logspace import logaddexp
from seqprob.ops.segments import repeat
from seqprob.runtime import ranks
from seqprob.runtime.files import PathLike

Text = Corpus | Packed

_HELD_OUT = 0.05
_FEWEST_STREAM_EVENTS = 20


class MixtureLM(BaseLM):
    """P(word | history) = the sum over the models of weight * P(word | history).

    The vocabulary holds the words of all the models. Each divides its `<unk>` mass among `<unk>`
    and the words that it lacks.

    Args:
        models: Language models, fitted or not. The mixture holds them, and makes no copies.
        weights: Positive, one for each model; they are scaled to sum to 1. By default `fit` learns
            them. With them, a mixture of fitted models is ready without `fit`.
        by_context: Learn weights that depend on the word before.
        vocabulary: Fixed words and ids, for the mixture and the models that it fits.
        tokenizer: How text is cut; by default, as the models cut it.
    """

    def __init__(
        self,
        models: Sequence[LanguageModel] | None = None,
        weights: Sequence[float] | None = None,
        by_context: bool = False,
        vocabulary: VocabularySource = None,
        tokenizer: TokenizerSource = None,
    ) -> None:
        super().__init__(vocabulary, tokenizer)
        components = parts.checked_components(models)
        if not isinstance(by_context, bool):
            raise ValueError(f"by_context must be True or False, not {by_context!r}")
        if weights is not None:
            scaled_weights(weights, len(components))
            if by_context:
                raise ValueError("weights by context are learned, so they cannot also be given")
        self._given_weights = None if weights is None else list(map(float, weights))
        self.by_context, self.tables = by_context, Tables()
        self._maps: list[WordMap] = []
        self._state_sizes: list[int] = []
        if components:
            self.to(components[0].device)
        self.models = nn.ModuleList(components)
        if weights is not None and all(map(parts.is_fitted, components)):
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
        own = self._models_to_fit(train is not None, valid is not None)
        tokenizer = self._tokenizer or parts.chosen_tokenizer([self, *self._components])
        tokenizer = tokenizer or getattr(train, "tokenizer", None)
        text, held = (self._read(source, tokenizer) for source in (train if own else None, valid))
        self._vocabulary = None  # a failure must not leave old weights over new models
        learns, refits = self._given_weights is None, held is None
        if learns and refits and text is not None and len(text) > 1:
            rest, held = text.split(_HELD_OUT)
            self._fit_models(own, rest, held, tokenizer)
            scores = self._held_out_scores(held)
            self._fit_models(own, text, None, tokenizer)
        else:
            self._fit_models(own, text, held, tokenizer)
            scores = self._held_out_scores(held) if learns and held is not None else []
        with self._fitting(self._united_vocabulary(), {"fitted_models": own}):
            self._mapped()
            self._set_weights(scores, held)
        return self.eval()

    def _models_to_fit(self, has_train: bool, has_valid: bool) -> list[int]:
        """The places of the unfitted models, and of those that an earlier fit had to fit."""
        models = self._components
        if not models:
            raise ValueError("a mixture needs at least one model")
        own = {place for place, model in enumerate(models) if not parts.is_fitted(model)}
        if has_train:
            own |= set(self.details.get("fitted_models", []))
        elif lacking := [
            models[place] for place in own if not isinstance(models[place], MixtureLM)
        ]:
            raise ValueError(
                f"the mixture's {type(lacking[0]).__name__} is not fitted; give training text too"
            )
        if (
            self._given_weights is None
            and not has_valid
            and not (has_train and len(own) == len(models))
        ):
            raise ValueError(
                "give valid: text that the fitted models have not seen, for the weights"
            )
        return sorted(own)

    def _read(
        self, source: CorpusSource | Packed | None, tokenizer: Tokenizer | None
    ) -> Text | None:
        """Read once: every model needs the text, and it may come from an iterator."""
        if source is None or isinstance(source, Packed):
            return source
        return as_corpus(source, Tokenizer.of(tokenizer))

    def _fit_models(
        self, places: list[int], train: Text | None, valid: Text | None, tokenizer: Tokenizer | None
    ) -> None:
        for place in places:
            model: Any = self.models[place]
            if self._fixed is not None:
                model.fix_vocabulary(self._fixed)
            elif model._fixed is None:
                model._tokenizer = model._tokenizer or tokenizer
            model.fit(train, valid)

    def _united_vocabulary(self) -> Vocabulary:
        return self._fixed or parts.united([model.vocabulary for model in self._components])

    def _held_out_scores(self, text: Text) -> list[Tensor]:
        """`[M, N]` under the sentence protocol and then, if it differs, under `stream`."""
        vocabulary, models = self._united_vocabulary(), self._components
        if (
            isinstance(text, Packed)
            and not self._fixed
            and any(m.vocabulary != vocabulary for m in models)
        ):
            raise ValueError("the models' vocabularies differ, so valid must be text and not ids")
        sentences = vocabulary.encode_corpus(text).to(self.device)
        events = sentences.events(vocabulary.eos_id)

        def score(model: LanguageModel, protocol: Protocol) -> Tensor:
            words = parts.word_map(model, vocabulary)
            with ranks.alone():
                log_probs = event_scores(model, words.own_sentences(sentences), protocol)
            return words.divide(log_probs, events).double()

        alone = torch.stack([score(model, "sentence") for model in models])
        if not self.carries_state:
            return [alone]
        pairs = zip(models, alone, strict=True)
        return [
            alone,
            torch.stack([score(m, "stream") if m.carries_state else s for m, s in pairs]),
        ]

    def _set_weights(self, scores: list[Tensor], text: Text | None) -> None:
        """A cache is worth far more in a document than in a sentence, so each gets its weights."""
        count, size = len(self.models), len(self.vocabulary)
        usual = [scaled_weights(self._given_weights or [1] * count, count).to(self.device)]
        by_word = [usual[0].expand(size, -1)]
        if scores and text is not None:
            sentences = self.vocabulary.encode_corpus(text).to(self.device)
            later, before = self._later(sentences, False), self._words_before(sentences, True)
            lessons = [(scores[0], before)]
            if len(scores) > 1 and later.sum() >= _FEWEST_STREAM_EVENTS:
                lessons.append((scores[1][:, later], before[later]))
            usual = [learn_weights(log_probs) for log_probs, _ in lessons]
            if self.by_context:
                pairs = zip(lessons, usual, strict=True)
                by_word = [learn_context_weights(*lesson, size, mean) for lesson, mean in pairs]
        tables = {"weights": torch.stack([usual[0], usual[-1]])}
        if self.by_context:
            tables["by_word"] = torch.stack([by_word[0], by_word[-1]]).float()
        self.tables.set(**tables)
        self.details |= {"weights": usual[0].tolist(), "stream_weights": usual[-1].tolist()}

    # Saving

    def settings(self) -> dict[str, Any]:
        models = list(map(parts.describe, self._components))
        return {"models": models, "weights": self._given_weights, "by_context": self.by_context}

    def extra_repr(self) -> str:
        return f"weights={self._given_weights}, by_context={self.by_context}"

    def _restore(self, settings: dict[str, Any]) -> None:
        """Only the kinds matter here: each model takes on its own saved settings next."""
        kinds = [entry["kind"] for entry in settings["models"]]
        models = self._components
        if kinds != [parts.describe(model)["kind"] for model in models]:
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
        later = self._later(sentences, carried is not None)
        return self._mix_events(scores, sentences, later, True), parts.join_carried(states)

    def _mix_events(
        self, scores: Iterable[Tensor], sentences: Packed, later: Tensor, bos: bool
    ) -> Tensor:
        events = sentences.events(self.vocabulary.eos_id)
        divided = (
            words.divide(s, events) for (_, words), s in zip(self._mapped(), scores, strict=True)
        )
        return _weighted_sum(divided, self._log_weights(later, self._words_before(sentences, bos)))

    def _words_before(self, sentences: Packed, bos: bool) -> Tensor:
        return sentences.events(self._opening(bos)).roll(1)

    @staticmethod
    def _later(sentences: Packed, continues: bool) -> Tensor:
        """`[N + B]`: whether each event's sentence follows another in its document."""
        later = ~sentences.document_starts
        later[0] = continues
        return repeat(later, sentences.lengths + 1)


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
