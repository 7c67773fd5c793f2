"""Scored lines as text. Arrow formats whole columns, so no Python runs for a token."""

from collections.abc import Callable
from json.encoder import encode_basestring_ascii
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from seqprob.data import Packed
from seqprob.decoding.surprisal_tables import ScoredLines
from seqprob.decoding.tokens import token_text
from seqprob.ops.segments import offsets_of
from seqprob.runtime.terminal import printable

_BITS = (4, 8, 12, 16)
_COLOURS = ("32", "39", "33", "31", "1;35")  # green, plain, yellow, red, bold magenta


def tsv(lines: ScoredLines, per_token: bool) -> str:
    """With a header before the first line. Nothing is quoted; control characters are escaped."""
    table = lines.token_table() if per_token else lines.line_table()
    cells = [_cells(column, _one_field, json=False) for column in table.columns]
    header = "\t".join(table.column_names) + "\n" if lines.first == 1 else ""
    return header + _text(pc.binary_join_element_wise(*cells, "\t"))


def json_lines(lines: ScoredLines, per_token: bool) -> str:
    """An object for each line. With `per_token`, its `per_token` holds a list for each column."""
    table = lines.line_table()
    fields = {name: _cells(table[name], encode_basestring_ascii) for name in table.column_names}
    if per_token:
        tokens = lines.token_table().drop_columns("line")
        offsets = np.append(0, table["tokens"].to_numpy().cumsum())
        lists = {
            name: _wrapped("[", _joined(offsets, _cells(column, encode_basestring_ascii), ","), "]")
            for name, column in zip(tokens.column_names, tokens.columns, strict=True)
        }
        fields["per_token"] = _objects(lists)
    return _text(_objects(fields))


def coloured(lines: ScoredLines) -> str:
    """Each line's words, coloured for a terminal by their surprisal."""
    table, text = lines.token_table(), token_text(lines.model.vocabulary)
    tokens = table["token"].combine_chunks()
    table = table.filter(pc.less(tokens.indices, len(lines.corpus.words)))
    line, word, bits = (table[name].to_numpy() for name in ("line", "word", "surprisal"))
    starts = np.flatnonzero(np.diff(line, prepend=0) | np.diff(word, prepend=0))
    offsets = np.append(starts, len(line))
    if text.kind == "subwords":
        words = text.join("", Packed(lines.sentences.ids, torch.from_numpy(offsets)))
        spelled = pa.array(list(map(printable, words)), pa.string())
    else:
        spelled = _joined(offsets, _cells(table["token"], printable), "")
        if text.kind == "characters":
            spelled = pc.replace_substring_regex(spelled, "^<space>", "")
    codes = pa.array(_COLOURS).take(np.digitize(np.add.reduceat(bits, starts), _BITS))
    counts = torch.from_numpy(np.bincount(line[starts] - lines.first, minlength=len(lines.filled)))
    painted = _wrapped("\x1b[", codes, "m", spelled, "\x1b[0m")
    return _text(_joined(offsets_of(counts).numpy(), painted, " "))


def _one_field(text: str) -> str:
    return text if text.isprintable() else printable(text.replace("\t", " "))


def _cells(column: Any, escape: Callable[[str], str], json: bool = True) -> Any:
    """A column as strings. JSON has no infinity, so there it is null."""
    column = column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        words = list(map(escape, column.dictionary.to_pylist()))
        return pa.array(words, pa.string()).take(column.indices)
    if pa.types.is_string(column.type):
        return pa.array(list(map(escape, column.to_pylist())), pa.string())
    if pa.types.is_floating(column.type):
        column = pc.round(column, 6)
        column = pc.if_else(pc.is_finite(column), column, None) if json else column
    if pa.types.is_boolean(column.type) and not json:
        column = column.cast(pa.int8())
    return column.cast(pa.string()).fill_null("null" if json else "")


def _wrapped(*parts: Any) -> Any:
    return pc.binary_join_element_wise(*parts, "")


def _joined(offsets: np.ndarray, cells: Any, separator: str) -> Any:
    return pc.binary_join(pa.ListArray.from_arrays(offsets.astype(np.int32), cells), separator)


def _objects(fields: dict[str, Any]) -> Any:
    members = [_wrapped(f'"{name}":', cells) for name, cells in fields.items()]
    return _wrapped("{", pc.binary_join_element_wise(*members, ","), "}")


def _text(rows: Any) -> str:
    return _joined(np.array([0, len(rows)]), rows, "\n")[0].as_py() + "\n" * bool(len(rows))
