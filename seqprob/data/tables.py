"""The text column of Parquet and Arrow files, Arrow tables, data frames and datasets."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import numpy as np

from seqprob.data.blocks import Texts
from seqprob.data.rows import batch_parts, choose_column, refuse_column, row_ranges
from seqprob.runtime.files import display_name, inner_extension, open_binary

_TABLE_ATTRIBUTES = (
    ("select_columns", "iter"),  # Hugging Face
    ("iloc", "columns"),  # pandas
    ("__arrow_c_stream__", "schema"),
    ("to_pylist",),  # an Arrow column
    ("scanner",),  # pyarrow.dataset
)
_TEXT_TYPES = ("string", "binary", "null")
_DATASET_ROWS = 1 << 10
_MOST_ROWS = 1 << 14  # a file's figures understate the size of rows that repeat


@dataclass(frozen=True)
class Table:
    """Something that `is_table`, and the name of its text column."""

    rows: Any
    column: str | None = None


def is_table(source: object) -> bool:
    """By its attributes, so that no library is imported to ask."""
    return any(all(hasattr(type(source), name) for name in names) for names in _TABLE_ATTRIBUTES)


def table_parts(source: Table, size: int) -> Iterator[Texts]:
    table, column = source.rows, source.column
    name = f"the {type(table).__name__}"
    if hasattr(table, "select_columns") and hasattr(table, "iter"):  # from Hugging Face
        if table.column_names is not None:  # a stream may not know them yet
            column = choose_column(table.column_names, column, name)
            table = table.select_columns([column])
        yield from batch_parts(table.with_format(None).iter(_DATASET_ROWS), column, name, size)
        return
    with _arrow(name) as arrow:
        if hasattr(table, "iloc"):  # pandas, whose other columns may have no Arrow form
            column = choose_column(list(table.columns), column, name)
            table = arrow.array(table[column], from_pandas=True)
        if isinstance(table, arrow.Array | arrow.ChunkedArray):
            table, column = arrow.table([table], [str(column or "text")]), None
        if hasattr(table, "scanner"):  # a pyarrow.dataset, which loads only what is asked for
            column = choose_column(table.schema.names, column, name)
            table = table.scanner(columns=[column]).to_reader()
        reader = arrow.RecordBatchReader.from_stream(table)
        yield from _parts(reader, choose_column(reader.schema.names, column, name), name, size)


def table_file_parts(path: str, column: str | None, size: int) -> Iterator[Texts]:
    """The rows of a Parquet or Arrow file."""
    name = display_name(path)
    with open_binary(path) as file, _arrow(name) as arrow:
        if inner_extension(path) in (".arrow", ".feather"):
            names, batches = _arrow_batches(arrow, file)
            column = choose_column(names, column, name)
        else:
            from pyarrow.parquet import ParquetFile

            # Page by page, for a row group may be the whole file.
            table = ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            column = choose_column(table.schema_arrow.names, column, name)
            batches = _parquet_batches(table, column, size)
        yield from _parts(batches, column, name, size)


@contextmanager
def _arrow(name: str) -> Iterator[Any]:
    """The module `pyarrow`, with `name` in its errors."""
    try:
        import pyarrow
    except ImportError:
        raise ValueError(f"reading {name} needs the package `pyarrow`") from None
    try:
        yield pyarrow
    except (pyarrow.ArrowException, OSError, UnicodeError, KeyError) as error:
        raise ValueError(f"cannot read {name} as a table: {error}") from error


def _arrow_batches(arrow: Any, file: IO[bytes]) -> tuple[list[str], Iterable[Any]]:
    is_stream = file.read(6) != b"ARROW1"
    file.seek(0)
    reader = arrow.ipc.open_stream(file) if is_stream else arrow.ipc.open_file(file)
    batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
    return reader.schema.names, batches


def _parquet_batches(table: Any, column: str, size: int) -> Iterator[Any]:
    for number in range(table.num_row_groups):
        group = table.metadata.row_group(number)
        rows = min(max(size * group.num_rows // max(group.total_byte_size, 1), 1), _MOST_ROWS)
        yield from table.iter_batches(rows, [number], [column], use_threads=False)


def _parts(batches: Iterable[Any], column: str, name: str, size: int) -> Iterator[Texts]:
    import pyarrow

    for batch in batches:
        values = batch.column(column)
        values.validate(full=True)  # a damaged file's offsets could point anywhere
        kind = values.type.value_type if pyarrow.types.is_dictionary(values.type) else values.type
        if str(kind).removeprefix("large_").removesuffix("_view") not in _TEXT_TYPES:
            refuse_column(name, column, str(kind))
        if len(values):
            texts = values.cast(pyarrow.large_string()).fill_null("")
            offsets = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1, 8 * texts.offset)
            for begin, end, weight in row_ranges(offsets, size):
                yield Texts(partial(_strings, texts[begin:end]), weight)


def _strings(texts: Any) -> list[str]:
    return texts.to_numpy(zero_copy_only=False).tolist()
