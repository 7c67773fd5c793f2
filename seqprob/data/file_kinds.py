"""Recognising files that are not plain text, so that no model is silently trained on one."""

import re

from seqprob.runtime.files import PathLike, display_name, inner_extension

_BY_EXTENSION = {
    ".arpa": "an ARPA model",
    ".safetensors": "a model",
    ".conllu": "a CoNLL-U treebank",
    ".parquet": "a Parquet table",
    ".jsonl": "JSON Lines",
}
_BY_CONTENT = {
    re.compile(r"^\\data\\\s+ngram\s+1\s*=", re.MULTILINE): "an ARPA model",
    re.compile(r"\A(?:#.*\n|\n)*1(?:-\d+)?(?:\t[^\t\n]+){9}\n"): "a CoNLL-U treebank",
    re.compile("\0"): "binary, or UTF-16 text that needs --encoding",
}


def check_plain_text(path: PathLike, start: str = "") -> None:
    """Raise `ValueError` if the name or the first text of a file shows it to be something else."""
    kind = _BY_EXTENSION.get(inner_extension(path)) or next(
        (kind for pattern, kind in _BY_CONTENT.items() if pattern.search(start, 0, 1 << 14)), None
    )
    if kind:
        raise ValueError(f"{display_name(path)} is {kind}; expected plain text")
