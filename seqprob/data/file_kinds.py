"""Recognising files that are not plain text, so that no model is silently trained on one."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice

from seqprob.runtime.files import PathLike, display_name, inner_extension, is_terminal
from seqprob.runtime.text_lines import read_lines

CONLLU, JSON_LINES, TABLE = "a CoNLL-U treebank", "JSON Lines", "a Parquet or Arrow table"
SAMPLE = 1 << 14
"""How many characters show a file's kind."""

_ARPA, _SPREADSHEET = "an ARPA model", "a CSV table"
_BY_EXTENSION = {
    ".arpa": _ARPA,
    ".safetensors": "a model",
    ".conllu": CONLLU,
    **dict.fromkeys([".parquet", ".pq", ".arrow", ".feather"], TABLE),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], JSON_LINES),
}
TABLE_EXTENSIONS = frozenset(e for e, kind in _BY_EXTENSION.items() if kind in (TABLE, JSON_LINES))

_WAYS_OUT = {
    CONLLU: "; to read its words, give it a name that ends with .conllu",
    JSON_LINES: "; to read its text, name the column with --column (in Python, column=)",
    _SPREADSHEET: "; save its text as plain text, JSON Lines or Parquet",
}
_ARPA_HEADER = re.compile(r"^[ \t]*+\\data\\\s++ngram\s++1\s*+=", re.MULTILINE)
_CONLLU_START = re.compile(r"(?:#.*+\n|[ \t]*+\n)*+(?:1(?:-\d+)?|0\.1)(?:\t[^\t\n]++){9}[ \t]*\n")
_JSON_START = re.compile(r'\s*+\{\s*+"')
_FILLED_LINE = re.compile(r"^[^\S\n]*+\S.*+\n", re.MULTILINE)


def peek(path: PathLike, blocks: Iterator[str]) -> tuple[str, Iterator[str]]:
    """Enough of a file's first text to show its kind, and all of its blocks."""
    first: list[str] = []
    seen = 0
    for block in blocks:
        first.append(block)
        if (seen := seen + len(block)) >= SAMPLE or is_terminal(path):
            break
    return "".join(first), chain(iter(first), blocks)


def kind_of(path: PathLike, start: str = "") -> str | None:
    """What the name or the first text of a file shows it to be. None is plain text."""
    extension = inner_extension(path)
    if extension in _BY_EXTENSION:
        return _BY_EXTENSION[extension]
    if start.find("\\data\\", 0, SAMPLE) >= 0 and _ARPA_HEADER.search(start, 0, SAMPLE):
        return _ARPA
    if _CONLLU_START.match(start):
        return CONLLU
    if _JSON_START.match(start) and _are_objects(start):
        return JSON_LINES
    if extension == ".csv" and re.match(r"\s*+.*[,;\t]", start):
        return _SPREADSHEET
    return None


def _are_objects(start: str) -> bool:
    """One such line could open an honest text, so a few are tried."""
    lines = islice(_FILLED_LINE.finditer(start), 3)
    try:
        return all(isinstance(json.loads(line[0], strict=False), dict) for line in lines)
    except (ValueError, RecursionError):
        return False


def is_conllu(path: PathLike, start: str = "") -> bool:
    """Whether the name or the first text of a file shows it to be CoNLL-U."""
    return kind_of(path, start) == CONLLU


def check_plain_text(path: PathLike, start: str = "", *, for_corpus: bool = False) -> None:
    """Raise `ValueError` if the name or the first text of a file shows it to be something else."""
    if kind := kind_of(path, start):
        way_out = _WAYS_OUT.get(kind, "") if for_corpus else ""
        raise ValueError(f"{display_name(path)} is {kind}; expected plain text{way_out}")


def read_plain_text(path: PathLike, encoding: str | None = None) -> str:
    """The whole of a list or table that people write by hand."""
    check_plain_text(path)
    start, blocks = peek(path, read_lines(path, encoding))
    check_plain_text(path, start)
    return "".join(blocks)
