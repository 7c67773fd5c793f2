"""Digests of data and settings, by which a finished fit is known again."""

import hashlib
import inspect
import os
import sys
from collections.abc import Mapping
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
from torch import Tensor, nn

from seqprob.data import Corpus, Vocabulary
from seqprob.models.saved import SavedModel, is_unfitted
from seqprob.runtime.files import PathLike


class UnknowableError(Exception):
    """Something could change without its digest changing, so no fit may be reused."""


def file_digest(path: PathLike) -> str:
    with open(os.path.expanduser(path), "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: Any) -> str:
    """SHA-256 of a value, with the files that its strings name and the source of a user's code."""
    try:
        return hashlib.sha256(ascii(_plain(value)).encode()).hexdigest()
    except RecursionError:
        raise UnknowableError from None


def words_digest(words: list[str]) -> str:
    """For lists too long to look at word by word, and whose words name no files."""
    return hashlib.sha256(ascii(words).encode()).hexdigest()


def corpus_digest(corpus: Corpus) -> str:
    spelled = words_digest([*corpus.words, "", *corpus.packed.tag_names, ascii(corpus.tag_map)])
    return digest([spelled, corpus.ids, corpus.offsets, corpus.tags, corpus.document_offsets])


def package_version(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:
        return None


def _plain(value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        is_file = os.path.isfile(os.path.expanduser(value)) if "\0" not in str(value) else False
        return (str(value), file_digest(value)) if is_file else str(value)
    if value is None or isinstance(value, int | float | bytes | np.generic):
        return value
    if isinstance(value, Tensor | np.ndarray):
        array = value.numpy(force=True) if isinstance(value, Tensor) else value
        return array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()
    if isinstance(value, Mapping):
        return [(repr(key), _plain(item)) for key, item in value.items()]
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if isinstance(value, Vocabulary):
        return words_digest([ascii(value.to_dict())])
    if inspect.isclass(value):
        return [_code(kind) for kind in value.__mro__]
    if isinstance(value, partial):
        return _plain([value.func, value.args, value.keywords])
    return _plain([type(value), _state(value)])


def _state(value: Any) -> Any:
    if is_unfitted(value):
        # `settings()` only names an object such as a user's smoother or architecture.
        held = vars(value) | value._modules
        names = [*inspect.signature(type(value)).parameters, "_body_class", "_fixed", "_tokenizer"]
        return value.settings(), {name: held.get(name) for name in names}
    if isinstance(value, SavedModel):
        return value.state_dict()
    if isinstance(value, nn.ModuleList):
        return list(value)
    if isinstance(value, nn.Module) or inspect.isroutine(value) or not hasattr(value, "__dict__"):
        raise UnknowableError
    return vars(value)


def _code(kind: type) -> tuple[str, str | None]:
    package = kind.__module__.partition(".")[0]
    if package in ("seqprob", "torch") or package in sys.stdlib_module_names:
        return kind.__qualname__, None
    try:
        return kind.__qualname__, file_digest(inspect.getfile(kind))
    except (OSError, TypeError):  # as in a notebook, where a class is often edited
        raise UnknowableError from None
