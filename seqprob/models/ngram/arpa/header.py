"""What comes before the n-grams: free text, `\\data\\`, and the number of each order."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seqprob.data import Tokenizer
from seqprob.ops.trie.tables import MAX_ORDER

_MAX_CHARACTERS = 1 << 20
_DATA = re.compile(r"^[ \t]*\\data\\[ \t]*\n", re.MULTILINE)
_SECTION = re.compile(r"^[ \t]*\\", re.MULTILINE)
_COUNT = re.compile(r"\s*ngram\s+(\d{1,9})\s*=\s*(\d{1,18})\s*", re.ASCII)
# KenLM allows only lines that start with # before the data.
_TOKENIZER_NOTE = "# seqprob tokenizer: "


class Header(NamedTuple):
    counts: list[int]
    tokenizer: Tokenizer | None
    """The one that seqprob noted, if any."""
    lines: int
    """How many lines the header takes."""
    rest: str
    """The text that was read beyond it."""


def format_header(counts: Sequence[int], tokenizer: Tokenizer) -> str:
    lines = ["\\data\\", *(f"ngram {order}={count}" for order, count in enumerate(counts, 1))]
    if not tokenizer.definition and (tokenizer.kind != "whitespace" or tokenizer.lowercase):
        settings = {"kind": tokenizer.kind, "lowercase": tokenizer.lowercase, "nfc": tokenizer.nfc}
        lines.insert(0, _TOKENIZER_NOTE + json.dumps(settings))
    return "\n".join(lines) + "\n"


def parse_header(blocks: Iterator[str], name: str) -> Header:
    """Read blocks of whole lines until the first section starts."""
    text, data, section = "", None, None
    for block in blocks:
        text += block
        data = _DATA.search(text)
        section = data and _SECTION.search(text, data.end())
        if section or len(text) > _MAX_CHARACTERS:
            break
    if not data:
        raise ValueError(
            f"{name} is not a model: neither safetensors, nor ARPA with a \\data\\ line"
        )
    if text.startswith(("iARPA", "qARPA")):
        raise ValueError(f"{name} is in IRSTLM's own format; convert it with compile-lm --text=yes")
    end = section.start() if section else len(text)
    preamble = text[: data.end()].split("\n")[:-1]
    counts: list[int] = []
    number = len(preamble)
    for number, line in enumerate(text[data.end() : end].split("\n")[:-1], len(preamble) + 1):
        if line.strip():
            found = _COUNT.fullmatch(line)
            if not found or int(found[1]) != len(counts) + 1:
                raise ValueError(f"{name}, line {number}: expected ngram {len(counts) + 1}=COUNT")
            counts.append(int(found[2]))
    if not 0 < len(counts) <= MAX_ORDER:
        raise ValueError(f"{name}, line {number}: the order must be from 1 to {MAX_ORDER}")
    return Header(counts, _noted_tokenizer(preamble, name), number, text[end:])


def _noted_tokenizer(preamble: Sequence[str], name: str) -> Tokenizer | None:
    for number, line in enumerate(preamble, 1):
        if line.startswith(_TOKENIZER_NOTE):
            try:
                return Tokenizer(**json.loads(line.removeprefix(_TOKENIZER_NOTE)))
            except (ValueError, TypeError) as error:
                raise ValueError(f"{name}, line {number}: {error}") from error
    return None
