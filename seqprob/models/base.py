"""What the language models share beyond the contract: fitting, `state_dict` and saving."""

import inspect
import json
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from seqprob.contracts import LanguageModel
from seqprob.data import (
    CorpusSource,
    Packed,
    Tokenizer,
    TokenizerSource,
    Vocabulary,
    VocabularySource,
    encode_training_text,
)
from seqprob.models import model_file
from seqprob.runtime.files import PathLike


class BaseLM(LanguageModel):
    """A language model that is fitted to text, and that saves and loads with its vocabulary.

    A subclass keeps each constructor argument in an attribute of the same name, and writes `_fit`
    beside the contract's `start`, `step` and `predict`. It creates whatever depends on the
    vocabulary in `_build`, and keeps estimated tensors in a `Tables`.

    Args:
        vocabulary: Fixed words and ids; by default, those of the training text.
        tokenizer: How text is cut; by default, as the vocabulary or a given `Corpus` was.

    Attributes:
        details: What the last fit found, such as tuned parameters, as JSON data. It is saved.
    """

    registry: ClassVar[dict[str, type["BaseLM"]]] = {}
    """The classes that a model file may name. Loading never imports anything else."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        BaseLM.registry[cls.kind()] = cls

    def __init__(
        self, vocabulary: VocabularySource = None, tokenizer: TokenizerSource = None
    ) -> None:
        super().__init__()
        self._tokenizer = None if tokenizer is None else Tokenizer.of(tokenizer)
        self._fixed = None if vocabulary is None else Vocabulary.of(vocabulary, self._tokenizer)
        self._vocabulary: Vocabulary | None = None
        self.details: dict[str, Any] = {}
        self.register_buffer("_anchor", Tensor(), persistent=False)  # knows the device when empty
        self.register_load_state_dict_post_hook(_check_loaded)

    @classmethod
    def kind(cls) -> str:
        """The name of this class in model files."""
        built_in = cls.__module__.startswith("seqprob.")
        return cls.__name__ if built_in else f"user:{cls.__name__}"

    @property
    def vocabulary(self) -> Vocabulary:  # type: ignore[override]
        if self._vocabulary is None:
            raise ValueError(f"this {type(self).__name__} is not fitted; call fit() first")
        return self._vocabulary

    @property
    def device(self) -> torch.device:
        return self._buffers["_anchor"].device  # type: ignore[union-attr]

    @property
    def size_bytes(self) -> int:
        """The memory that the parameters and tables take."""
        return sum(tensor.nbytes for tensor in (*self.parameters(), *self.buffers()))

    def fit(self, train: CorpusSource | Packed, valid: CorpusSource | Packed | None = None) -> Self:
        """Learn from `train`, on the model's device, forgetting any earlier fit.

        Args:
            train: A path, a `Corpus`, an iterable of sentences, or what the model's fixed
                vocabulary encoded.
            valid: Held-out text. A model that needs some and gets none takes it from `train`.
        """
        vocabulary, sentences = encode_training_text(train, self._fixed, self._tokenizer)
        held_out = None if valid is None else vocabulary.encode_corpus(valid).to(self.device)
        self._adopt(vocabulary)
        try:
            self._fit(sentences.to(self.device), held_out)
        except BaseException:
            self._vocabulary = None  # half a fit must not pass for a model
            raise
        return self.eval()

    def fix_vocabulary(self, vocabulary: Vocabulary) -> Self:
        """Make later fits use this vocabulary, as if the constructor had been given it."""
        if self._fixed not in (None, vocabulary) or self._tokenizer not in (
            None,
            vocabulary.tokenizer,
        ):
            raise ValueError(f"this {type(self).__name__} has another vocabulary or tokenizer")
        self._fixed = vocabulary
        return self

    def _adopt(self, vocabulary: Vocabulary) -> None:
        """Take a vocabulary, and make fresh parts for it."""
        self._vocabulary, self.details = vocabulary, {}
        self._build()

    def _build(self) -> None:
        """Create the submodules that depend on the vocabulary or the settings, on `self.device`."""

    def _fit(self, train: Packed, valid: Packed | None) -> None:
        """Estimate the model from sentences that are encoded and on its device."""
        raise NotImplementedError(f"{type(self).__name__} must define _fit or fit")

    def _check(self) -> None:
        """Raise `ValueError` unless the tensors just loaded are safe for kernels to index with."""

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments as JSON data, without the vocabulary and the tokenizer."""
        names = inspect.signature(type(self)).parameters.values()
        return {
            p.name: getattr(self, p.name)
            for p in names
            if p.name not in ("vocabulary", "tokenizer") and p.kind != p.VAR_KEYWORD
        }

    def _restore(self, settings: dict[str, Any]) -> None:
        """Take on saved `settings()`, once the constructor has checked them."""
        checked = type(self)(**settings)
        for name in checked.settings():
            setattr(self, name, getattr(checked, name))

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.settings().items())

    def check_save(self, path: PathLike) -> None:
        """Raise `ValueError` now, before a long fit, if `save` would refuse this name."""
        model_file.check_name(path)

    def save(self, path: PathLike) -> None:
        """Write a safetensors file. An earlier file at `path` is replaced only by a whole one."""
        self.vocabulary  # noqa: B018 (an unfitted model raises here)
        model_file.write(path, self.kind(), self.state_dict())

    def get_extra_state(self) -> Tensor:
        """The settings and the vocabulary as JSON bytes, so that a `state_dict` is all tensors."""
        header = {
            "settings": self.settings(),
            "vocabulary": None if self._vocabulary is None else self._vocabulary.to_dict(),
            "fixed_vocabulary": self._fixed is not None,
            "details": self.details,
        }
        return torch.frombuffer(bytearray(_to_json(header).encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        """Torch calls this before it loads the submodules, so they can still be made to fit."""
        header = json.loads(state.cpu().numpy().tobytes())
        if header["vocabulary"] is None:
            return
        vocabulary = Vocabulary.from_dict(header["vocabulary"])
        same_settings = _to_json(self.settings()) == _to_json(header["settings"])
        # Rebuilding without need would part an optimiser from its parameters.
        if not (same_settings and vocabulary == self._vocabulary):
            if not same_settings:
                self._restore(header["settings"])
            self._tokenizer = vocabulary.tokenizer
            self._fixed = vocabulary if header["fixed_vocabulary"] else None
            self._adopt(vocabulary)
            self.train(self.training)
        self.details = dict(header["details"])


def _to_json(data: object) -> str:
    return json.dumps(data, separators=(",", ":"), default=lambda number: number.item())


def _check_loaded(model: BaseLM, incompatible_keys: Any) -> None:
    if model._vocabulary is not None:
        try:
            model._check()
        except BaseException:
            model._vocabulary = None
            raise
