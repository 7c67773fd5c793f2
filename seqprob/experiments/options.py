"""Everything that an experiment can set, whether in Python, in a file or on the command line."""

import os
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, Self

import torch

from seqprob.data import CorpusSource, TokenizerSource, VocabularySource
from seqprob.evaluation.scoring import Protocol, check_protocol
from seqprob.runtime.checks import check_integer, check_number
from seqprob.runtime.files import PathLike

_KINDS: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(["lowercase", "no_nfc", "keep_models"], (bool | None, "true or false")),
    **dict.fromkeys(["encoding", "model_encoding"], (str, "the name of an encoding")),
    "column": (str | None, "a column's name"),
    "tags": (str | int | None, "a place such as upos"),
    "device": (str | torch.device | None, "a device such as cuda:0"),
    "output": (str | os.PathLike | None, "a folder's path"),
    "learning_curve": (list | tuple | None, "a list of shares such as [0.1, 0.3]"),
}


@dataclass(frozen=True)
class Options:
    """The settings of a comparison.

    Attributes:
        train: By default, the prose of Python's built-in help.
        valid: By default, 5% of `train` in long blocks, which is then not trained on.
        test: Likewise.
        models: By name: models, paths of saved ones, or entries as in an experiment file. A fitted
            model is scored as it is. By default, one model of each family.
        protocol: `sentence`, or `stream` to carry state through each document.
        tokenizer: See `Tokenizer`.
        lowercase: Lower-case every token. By default, only the built-in corpus is.
        no_nfc: Keep composed and decomposed accents apart.
        vocabulary: The words that the models share. By default those of `train`.
        min_count: Rarer words become `<unk>`. By default 2, or 1 if `train` holds `<unk>`.
        max_size: The most words in the vocabulary.
        encoding: Of the text files.
        column: Where JSON Lines and Parquet files have their text.
        model_encoding: Of ARPA files.
        tags: Where the files have their tags, as for `Corpus.read`.
        tag_map: See `Corpus.map_tags`.
        seed: Replaces the seed of every model that has one.
        seeds: A number of seeds, or a list of them, over which those models are averaged.
        learning_curve: Shares of the training text on which to fit each model as well.
        samples: How many sentences to draw from each model.
        device: Where to fit and score. None is the GPU if there is one.
        output: A folder for the results, the report and the fits, which later runs reuse.
        keep_models: Whether the rows hold on to their fitted models.
    """

    train: CorpusSource | None = None
    valid: CorpusSource | None = None
    test: CorpusSource | None = None
    models: Any = None
    protocol: Protocol = "sentence"
    tokenizer: TokenizerSource = None
    lowercase: bool | None = None
    no_nfc: bool = False
    vocabulary: VocabularySource = None
    min_count: int | None = None
    max_size: int | None = None
    encoding: str = "utf-8"
    column: str | None = None
    model_encoding: str = "utf-8"
    tags: str | int | None = None
    tag_map: Any = None
    seed: int | None = None
    seeds: int | list[int] | None = None
    learning_curve: list[float] | None = None
    samples: int = 3
    device: str | torch.device | None = "cpu"
    output: PathLike | None = None
    keep_models: bool = True

    @classmethod
    def of(cls, settings: dict[str, Any]) -> Self:
        check_keys(settings, [field.name for field in fields(cls)], "option")
        return cls(**settings)

    def __post_init__(self) -> None:
        check_protocol(self.protocol)
        check_integer("samples", self.samples, 0)
        for name, (kind, wanted) in _KINDS.items():
            if not isinstance(value := getattr(self, name), kind):
                raise ValueError(f"{name} must be {wanted}, not {value!r}")
        if self.seed is not None:
            check_integer("seed", self.seed, 0, 2**62)
        for share in self.learning_curve or ():
            if share != 1:
                check_number("a share in learning_curve", share, 0, 1)

    @property
    def curve_shares(self) -> list[float]:
        """The points of the learning curve, which ends at the whole text."""
        return sorted({*self.learning_curve, 1}) if self.learning_curve else []


def check_keys(given: Any, known: list[str], what: str) -> None:
    """Raise `ValueError` for the first unknown key, with the one that was likely meant."""
    for key in given:
        if key not in known:
            close = get_close_matches(str(key), known, 1)
            hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"
            raise ValueError(f"there is no {what} {key!r}; {hint}")
