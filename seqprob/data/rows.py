"""The text column of rows that are Python objects: JSON Lines, datasets and dictionaries."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NoReturn

import numpy as np

from seqprob.data.blocks import Texts
from seqprob.runtime.threads import weighted_ranges

ROW_BYTES = 16
"""What a row adds to a block's size beside its text, so that blocks of empty rows end too."""

_DECODER = json.JSONDecoder(strict=False)  # scripts often leave tabs in strings unescaped


def choose_column(names: Sequence[str], column: str | None, source: str) -> str:
    """`column`, or by default `text` or the only one."""
    if column is None and len(names) == 1:
        return names[0]
    if (wanted := "text" if column is None else column) in names:
        return wanted
    listed = ", ".join(repr(name)[:40] for name in names[:20]) or "none"
    raise ValueError(
        f"{source} has no column {wanted!r}; name that of the text with --column "
        f"(in Python, column=): it has {listed}"
    )


def json_parts(blocks: Iterable[str], column: str | None, name: str) -> Iterator[Texts]:
    """JSON Lines, given in blocks of whole lines. Only the first row is parsed before it is due."""
    number, chosen = 1, None
    for block in blocks:
        if chosen is None and (text := block.lstrip()):
            where = f"{name}, line {number + block.count(chr(10), 0, len(block) - len(text))}"
            chosen = choose_column(list(_json_row(text[: text.index("\n")], where)), column, name)
        if chosen is not None:
            yield Texts(partial(_json_texts, block, chosen, name, number), len(block))
        number += block.count("\n")


def _json_row(line: str, where: str) -> dict[str, Any]:
    try:
        row = _DECODER.decode(line)
    except (ValueError, RecursionError) as error:
        problem = getattr(error, "msg", "it is too long or too deeply nested")
        raise ValueError(f"{where}: not JSON Lines, with one object a line ({problem})") from None
    if not isinstance(row, dict):
        raise ValueError(f"{where}: not JSON Lines, with one object a line")
    return row


def _json_texts(block: str, column: str, name: str, first: int) -> list[str]:
    lines = block.split("\n")
    filled = list(filter(str.strip, lines))

    def where(row: int) -> str:
        return f"{name}, line {[n for n, line in enumerate(lines, first) if line.strip()][row]}"

    try:  # one call for the block takes a third of the time of one for each line
        rows = _DECODER.decode(f"[{','.join(filled)}]")
    except (ValueError, RecursionError):
        rows = []
    if len(rows) != len(filled) or set(map(type, rows)) - {dict}:
        numbered = enumerate(lines, first)
        rows = [_json_row(line, f"{name}, line {n}") for n, line in numbered if line.strip()]
    return checked_texts(column_of(rows, column, where), column, where)


def column_of(rows: list[Any], column: str, where: Callable[[int], str]) -> list[Any]:
    """Each row's value. `where(i)` names row i in an error."""
    try:
        return list(map(itemgetter(column), rows))
    except (LookupError, TypeError):
        bad = next(i for i, r in enumerate(rows) if not isinstance(r, Mapping) or column not in r)
        raise ValueError(f"{where(bad)}: this row has no column {column!r}") from None


def checked_texts(values: list[Any], column: str, where: Callable[[int], str]) -> list[str]:
    """The values as strings that can be encoded, with an empty one for each null."""
    if set(map(type, values)) != {str}:
        for row, value in enumerate(values):
            if not isinstance(value, str | None):
                refuse_column(where(row), column, type(value).__name__)
        values = [value or "" for value in values]
    try:
        "".join(values).encode()
    except UnicodeEncodeError as error:
        row = int(np.searchsorted(np.cumsum(list(map(len, values))), error.start, "right"))
        half = ascii(error.object[error.start])
        raise ValueError(f"{where(row)}: {half} is half of a character, not text") from None
    return values


def refuse_column(where: str, column: str, kind: str) -> NoReturn:
    raise ValueError(f"{where}: the column {column!r} holds {kind}, not text")


def batch_parts(
    batches: Iterable[Any], column: str | None, name: str, size: int
) -> Iterator[Texts]:
    """Batches that are lists of rows, or mappings from a column's name to its values."""
    done = 0

    def where(row: int) -> str:
        return f"{name}, row {done + row + 1}"

    for batch in batches:
        if isinstance(batch, Mapping):
            column = choose_column(list(batch), column, name)
            values = list(batch[column])
        else:
            column = column if done else choose_column(list(batch[0]), column, name)
            values = column_of(batch, str(column), where)
        texts = checked_texts(values, str(column), where)
        offsets = np.cumsum([0, *map(len, texts)])
        for begin, end, weight in row_ranges(offsets, size):
            yield Texts(texts[begin:end].copy, weight)
        done += len(texts)


def row_ranges(offsets: np.ndarray, size: int) -> Iterator[tuple[int, int, int]]:
    """(begin, end, size) of runs of rows, where the text of row i starts at `offsets[i]`."""
    offsets = offsets + ROW_BYTES * np.arange(len(offsets))
    for begin, end in weighted_ranges(offsets, size):
        yield begin, end, int(offsets[end] - offsets[begin])
