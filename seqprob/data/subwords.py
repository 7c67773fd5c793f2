"""Hugging Face tokenizers, held as their JSON definition so that a model file can carry one."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any


def definition_of(tokenizer: Any) -> str | None:
    """The JSON of a `tokenizers` or fast `transformers` tokenizer; None for anything else."""
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    return backend.to_str() if hasattr(backend, "to_str") else None


@lru_cache(maxsize=8)
def encoder(definition: str) -> Any:
    """An object with `encode_batch`, `get_vocab` and `id_to_token` that never pads or cuts."""
    try:
        import tokenizers
    except ImportError:
        raise ValueError("a subword tokenizer needs the package `tokenizers`") from None
    with _failing_as("not a Hugging Face tokenizer definition"):
        settings = json.loads(definition) | {"padding": None, "truncation": None}
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(settings))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from version 1


def split(definition: str, sentences: list[str]) -> list[list[int]]:
    """Each sentence's ids, with no special tokens added."""
    tokenizer = encoder(definition)
    with _failing_as("the subword tokenizer cannot cut the text"):
        encodings = tokenizer.encode_batch(sentences, add_special_tokens=False)
    return [encoding.ids for encoding in encodings]


def join(definition: str, sentences: list[list[int]]) -> list[str]:
    """The text that each sentence's ids stand for, special tokens too."""
    tokenizer = encoder(definition)
    with _failing_as("the subword tokenizer cannot join the tokens"):
        return list(tokenizer.decode_batch(sentences, skip_special_tokens=False))


@contextmanager
def _failing_as(problem: str) -> Iterator[None]:
    """The library raises bare `Exception`, and a panic of its Rust code is not even that."""
    try:
        yield
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise ValueError(f"{problem}: {error}") from error
