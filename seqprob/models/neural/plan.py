"""The settings that follow the architecture and the size of the data, unless they are given.

They keep a fit on two CPU cores to seconds for a small text, and to minutes for a million tokens.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import pairwise
from typing import Any, NamedTuple, Self

from seqprob.runtime.checks import check_integer, check_number

_LARGEST_FULL_SOFTMAX = 20_000
_SMALL_TEXT = 100_000  # tokens
_HEAD_WORDS, _BAND_GROWTH = 8192, 8


class _Usual(NamedTuple):
    """What suits an architecture on a million tokens."""

    layers: int = 1
    epochs: int = 12
    dropout: float = 0.2
    small_text_dropout: float | None = None
    weight_decay: float = 0.1
    activation_penalty: float = 2.0
    options: Mapping[str, Any] = {}


_USUAL = {
    "lbl": _Usual(epochs=6, activation_penalty=0.2),
    "feedforward": _Usual(epochs=6, activation_penalty=0.2),
    "rnn": _Usual(epochs=15, dropout=0.12, activation_penalty=1.0),
    "lstm": _Usual(
        epochs=14, dropout=0.15, small_text_dropout=0.3, weight_decay=0.09, options={"direct": True}
    ),
    "transformer": _Usual(layers=2, epochs=8, dropout=0.15, activation_penalty=0.2),
}


@dataclass(frozen=True)
class Plan:
    """`NeuralLM`'s settings of the same names, with none left open."""

    width: int
    layers: int
    cutoffs: list[int]
    epochs: int
    learning_rate: float
    weight_decay: float
    dropout: float
    embedding_dropout: float
    activation_penalty: float
    batch_tokens: int
    window: int
    candidates: int
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_integer("width", self.width, 1, 1 << 14)
        check_integer("layers", self.layers, 1, 128)
        for name, least in (("epochs", 1), ("batch_tokens", 1), ("window", 2), ("candidates", 2)):
            check_integer(name, getattr(self, name), least)
        for name in ("dropout", "embedding_dropout"):
            check_number(name, getattr(self, name), 0, 1, closed=True)
        for name in ("weight_decay", "activation_penalty"):
            check_number(name, getattr(self, name), 0, closed=True)
        check_number("learning_rate", self.learning_rate, 0)
        if not isinstance(self.cutoffs, Sequence):
            raise ValueError(f"cutoffs must be a list of rising ranks, not {self.cutoffs!r}")
        for low, high in pairwise([0, *self.cutoffs]):
            check_integer("each of the rising cutoffs", high, low + 1)

    @classmethod
    def names(cls) -> tuple[str, ...]:
        return tuple(each.name for each in fields(cls))

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        return cls(**{name: values[name] for name in cls.names() if name in values})

    @classmethod
    def choose(cls, settings: Mapping[str, Any], words: int, tokens: int) -> Self:
        """For a model's `settings`, a vocabulary of `words`, and a text of `tokens`."""
        _check_choices(settings)
        given = {name: settings[name] for name in cls.names() if settings[name] is not None}
        usual = _USUAL.get(settings["architecture"], _Usual())
        cls(**cls._fill({}, usual, settings, words, tokens) | given)  # checked before they are used
        chosen = cls._fill(given, usual, settings, words, tokens)
        chosen["cutoffs"] = [rank for rank in chosen["cutoffs"] if rank < words]
        chosen["options"] = {**usual.options, **given.get("options", {})}
        return cls(**chosen)

    @staticmethod
    def _fill(
        given: dict[str, Any], usual: _Usual, settings: Mapping[str, Any], words: int, tokens: int
    ) -> dict[str, Any]:
        plan = dict(given)
        width = plan.setdefault("width", 128 if words < 5000 else 256)
        epochs = plan.setdefault("epochs", _epochs(usual, tokens))
        rate = (tokens < _SMALL_TEXT and usual.small_text_dropout) or usual.dropout
        # Text that is read only once or twice cannot be learned by heart.
        dropout = plan.setdefault("dropout", round(rate * min(epochs / 6, 1), 3))
        # Small batches give a small text enough steps.
        batch_tokens = plan.setdefault("batch_tokens", min(max(tokens // 100, 32), 768))
        streams = settings["protocol"] == "stream"
        return {
            "layers": usual.layers,
            "cutoffs": _cutoffs(settings["softmax"], words),
            # Adam's best rate falls as layers widen (Yang et al. 2021).
            "learning_rate": min(2 / width, 0.02),
            "weight_decay": usual.weight_decay,
            "embedding_dropout": round(dropout / 5, 3),
            "activation_penalty": usual.activation_penalty,
            "window": min(max(batch_tokens // 8, 8), 32) if streams else 64,
            # The output layer then costs about half of what an LSTM layer does.
            "candidates": 3 * width,
        } | plan


def _check_choices(settings: Mapping[str, Any]) -> None:
    choices = {
        "protocol": ("sentence", "stream"),
        "softmax": ("full", "adaptive", None),
        "tied": (True, False),
    }
    for name, values in choices.items():
        if settings[name] not in values:
            raise ValueError(f"{name} must be {values[0]} or {values[1]}, not {settings[name]!r}")
    if settings["softmax"] == "full" and settings["cutoffs"]:
        raise ValueError("cutoffs are for the adaptive softmax, not the full one")


def _epochs(usual: _Usual, tokens: int) -> int:
    if tokens < _SMALL_TEXT:
        return 7 if tokens >= 10_000 else 12
    return min(max(round(usual.epochs * 1e6 / tokens), 1), usual.epochs)


def _cutoffs(softmax: str | None, words: int) -> list[int]:
    if softmax == "full" or (softmax is None and words <= _LARGEST_FULL_SOFTMAX):
        return []
    cutoffs = [min(_HEAD_WORDS, words // 2)]
    while cutoffs[-1] * _BAND_GROWTH * 1.5 < words:
        cutoffs.append(cutoffs[-1] * _BAND_GROWTH)
    return cutoffs
