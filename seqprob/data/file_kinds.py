"""Recognising files that are not plain text, so that no model is silently trained on one."""

import re

from seqprob.runtime.files import PathLike, display_name, inner_extension

_CONLLU = "a CoNLL-U treebank"
_BY_EXTENSION = {
    ".arpa": "an ARPA model",
    ".safetensors": "a model",
    ".conllu": _CONLLU,
    ".parquet": "a Parquet table",
    ".jsonl": "JSON Lines",
}
_BY_CONTENT = {
    re.compile(r"^\\data\\\s+ngram\s+1\s*=", re.MULTILINE): "an ARPA model",
    re.compile(r"\A(?:#.*\n|\n)*1(?:-\d+)?(?:\t[^\t\n]+){9}[ \t]*\n"): _CONLLU,
    re.compile("\0"): "binary, or UTF-16 text that needs --encoding",
}


def _kind(path: PathLike, start: str) -> str | None:
    return _BY_EXTENSION.get(inner_extension(path)) or next(
        (kind for pattern, kind in _BY_CONTENT.items() if pattern.search(start, 0, 1 << 14)), None
    )


def is_conllu(path: PathLike, start: str = "") -> bool:
    """Whether the name or the first text of a file shows it to be CoNLL-U."""
    return _kind(path, start) == _CONLLU


def check_plain_text(path: PathLike, start: str = "") -> None:
    """Raise `ValueError` if the name or the first text of a file shows it to be something else."""
    if kind := _kind(path, start):
        raise ValueError(f"{display_name(path)} is {kind}; expected plain text")
