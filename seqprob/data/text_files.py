"""Files of text, named but not yet read."""

import os
import re
from collections.abc import Iterable

from seqprob.data.file_kinds import TABLE_EXTENSIONS
from seqprob.runtime.files import PathLike, display_name, inner_extension
from seqprob.runtime.paths import expand
from seqprob.runtime.text_lines import check_encoding

_DATASET_CARD = re.compile(r"(README|LICEN[CS]E)(\.\w+)?", re.IGNORECASE)


class TextFiles:
    """A corpus on disk. It is read in blocks, afresh each time that it is used.

    Args:
        paths: One or more files, globs, folders or fsspec URLs; `-` is standard input.
        encoding: Of plain text and JSON Lines.
        column: That of the text in JSON Lines, Parquet and Arrow files. By default it is `text`,
            or the only one.

    Attributes:
        files: What the paths stand for, in the order of reading.
    """

    def __init__(
        self,
        paths: PathLike | Iterable[PathLike],
        encoding: str = "utf-8",
        column: str | None = None,
    ) -> None:
        check_encoding(encoding)
        several = isinstance(paths, Iterable) and not isinstance(paths, str | bytes | os.PathLike)
        given = list(paths) if several else [paths]  # type: ignore[arg-type]
        if not given:
            raise ValueError("no files were given")
        self.files: list[str] = []
        for path in given:
            if not isinstance(path, str | os.PathLike):
                raise ValueError(f"expected the name of a file, not {type(path).__name__}")
            self.files += _without_cards(expand(path))
        self.encoding, self.column = encoding, column
        more = f" (with {len(given) - 1:,} more)" * (len(given) > 1)
        self.name = display_name(given[0]) + more  # type: ignore[arg-type]

    @property
    def size(self) -> int:
        """The bytes on disk, without those of URLs and pipes."""
        return sum(os.path.getsize(file) for file in self.files if os.path.isfile(file))

    def __repr__(self) -> str:
        return f"TextFiles({self.name!r}: {len(self.files):,} files)"


def as_text_files(
    source: object, encoding: str = "utf-8", column: str | None = None
) -> TextFiles | None:
    """A corpus as files, if it is a path, a list of `Path` objects, or `TextFiles` already."""
    if isinstance(source, str | os.PathLike):
        return TextFiles(source, encoding, column)
    if isinstance(source, list | tuple) and source and isinstance(source[0], os.PathLike):
        return TextFiles(source, encoding, column)
    return source if isinstance(source, TextFiles) else None


def _without_cards(files: list[str]) -> list[str]:
    """Beside tables, a README or a licence describes the data and is no part of it."""
    if len(files) == 1 or TABLE_EXTENSIONS.isdisjoint(map(inner_extension, files)):
        return files
    return [file for file in files if not _DATASET_CARD.fullmatch(os.path.basename(file))]
