"""What all fitted models share: a vocabulary, settings, `state_dict` and saving."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from seqprob.data import Tokenizer, TokenizerSource, Vocabulary, VocabularySource
from seqprob.models import model_file
from seqprob.runtime import ranks
from seqprob.runtime.files import PathLike


class SavedModel(nn.Module):
    """A model that saves and loads with its settings and its vocabulary.

    A subclass keeps each constructor argument in an attribute of the same name. It creates whatever
    depends on the vocabulary in `_build`, and keeps estimated tensors in a `Tables`.

    Args:
        vocabulary: Fixed words and ids; by default, those of the training text.
        tokenizer: How text is cut; by default, as the vocabulary or a given `Corpus` was.

    Attributes:
        details: What the last fit found, such as tuned parameters, as JSON data. It is saved.
    """

    registry: ClassVar[dict[str, type["SavedModel"]]] = {}
    """The classes that a model file may name. Loading never imports anything else."""

    _shaping_details: ClassVar[tuple[str, ...]] = ()
    """The entries of `details` that `_build` reads."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        SavedModel.registry[cls.kind()] = cls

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
    def vocabulary(self) -> Vocabulary:
        return self.require_fitted()

    def require_fitted(self) -> Vocabulary:
        """Raise `ValueError` unless the model is fitted or loaded, and so has a vocabulary."""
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

    def fix_vocabulary(self, vocabulary: Vocabulary) -> Self:
        """Make later fits use this vocabulary, as if the constructor had been given it."""
        self._require_compatible(vocabulary)
        self._fixed = vocabulary
        return self

    def _require_compatible(self, vocabulary: Vocabulary) -> None:
        """Raise `ValueError` if the constructor was given other words or another tokenizer."""
        same_words = self._fixed in (None, vocabulary)
        if not (same_words and self._tokenizer in (None, vocabulary.tokenizer)):
            raise ValueError(f"this {type(self).__name__} has another vocabulary or tokenizer")

    @contextmanager
    def _fitting(
        self, vocabulary: Vocabulary, details: dict[str, Any] | None = None
    ) -> Iterator[None]:
        """Start afresh. Half a fit must not pass for a model, so a failure leaves it unfitted."""
        try:
            with torch.inference_mode(False):
                self._adopt(vocabulary, details)
                yield
        except BaseException:
            self._vocabulary = None
            raise

    def _adopt(self, vocabulary: Vocabulary, details: dict[str, Any] | None = None) -> None:
        """Take a vocabulary, and make fresh parts for it."""
        self._vocabulary, self.details = vocabulary, details or {}
        self._build()

    def _build(self) -> None:
        """Create the submodules that depend on the vocabulary or the settings, on `self.device`."""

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
        self.require_fitted()
        if ranks.is_first():
            model_file.write(path, self.kind(), self.state_dict())
        ranks.barrier()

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
        # Other arguments of the constructor could name a file to open.
        if unknown := header["settings"].keys() - self.settings().keys():
            raise ValueError(
                f"the state does not fit this {type(self).__name__}: it sets {min(unknown)!r}"
            )
        vocabulary = Vocabulary.from_dict(header["vocabulary"])
        same_settings = _to_json(self.settings()) == _to_json(header["settings"])
        details = dict(header["details"])
        same_shapes = all(
            self.details.get(key) == details.get(key) for key in self._shaping_details
        )
        # Rebuilding without need would part an optimiser from its parameters.
        if not (same_settings and same_shapes and vocabulary == self._vocabulary):
            if not same_settings:
                self._restore(header["settings"])
            self._tokenizer = vocabulary.tokenizer
            self._fixed = vocabulary if header["fixed_vocabulary"] else None
            self._adopt(vocabulary, details)
            self.train(self.training)
        self.details = details


def is_unfitted(model: object) -> bool:
    """Whether a model is of a kind that is fitted here, and has not been yet."""
    return isinstance(model, SavedModel) and model._vocabulary is None


def describe_model(model: nn.Module) -> dict[str, Any]:
    """Any model's kind and, if it can be saved, its settings."""
    if isinstance(model, SavedModel):
        return {"kind": model.kind(), **model.settings()}
    return {"kind": type(model).__name__}


def _to_json(data: object) -> str:
    return json.dumps(data, separators=(",", ":"), default=lambda number: number.item())


def _check_loaded(model: SavedModel, incompatible_keys: Any) -> None:
    if model._vocabulary is not None:
        try:
            model._check()
        except BaseException:
            model._vocabulary = None
            raise
