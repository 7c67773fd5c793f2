"""Reading local, remote and compressed files, and writing files whole or not at all."""

import codecs
import errno
import io
import os
import re
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from seqprob.runtime.replacing import replacing
from seqprob.runtime.signatures import UNKNOWN, binary_kind

PathLike = str | os.PathLike[str]

MAX_LINE = 2**31 - 1
"""In bytes. Kernels hold places in a block as int32."""

_BLOCK_BYTES = 1 << 23
_URL = re.compile(r"(\w+::)*[a-zA-Z][\w+.-]+://")
_COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".lzma": "lzma", ".zst": "zstd"}


def display_name(path: PathLike) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def is_url(path: PathLike) -> bool:
    return _URL.match(os.fspath(path)) is not None


def is_pipe(path: PathLike) -> bool:
    return os.path.exists(path) and Path(path).is_fifo()


def is_terminal(path: PathLike) -> bool:
    """Whether a person types the input, and so wants an answer after each line."""
    return path == "-" and sys.stdin is not None and sys.stdin.isatty()


@lru_cache(maxsize=8)  # each of many small files is asked about several times
def _extensions(name: str) -> tuple[str, str | None]:
    """The extension that gives the format, and the compression."""
    if is_url(name):
        name = next(filter(is_url, name.split("::")))
        name = name.partition("?")[0] if name.startswith("http") else name
    stem, last = os.path.splitext(name.lower())
    return (os.path.splitext(stem)[1], _COMPRESSION[last]) if last in _COMPRESSION else (last, None)


def _compression(path: PathLike) -> str | None:
    return _extensions(os.fspath(path))[1]


def is_compressed(path: PathLike) -> bool:
    return _compression(path) is not None


def inner_extension(path: PathLike) -> str:
    """The extension that gives the format: `.arpa` for `LM.ARPA.gz`."""
    return _extensions(os.fspath(path))[0]


def _codec(file: IO[bytes], path: PathLike, mode: str, **options: Any) -> Any:
    if (compression := _compression(path)) is None:
        return nullcontext(file)
    from fsspec.compression import compr

    return compr[compression](file, mode=mode, **options)


def _open(path: PathLike) -> Any:
    if path != "-":
        return _open_url(os.fspath(path)) if is_url(path) else open(os.path.expanduser(path), "rb")
    if sys.stdin is None:
        raise OSError(errno.EBADF, "It is closed", display_name(path))
    return nullcontext(sys.stdin.buffer)


@contextmanager
def _open_url(url: str) -> Iterator[IO[bytes]]:
    import fsspec

    try:
        system, inner = fsspec.url_to_fs(url)  # an archive closes once `system` is dropped
        file = system.open(inner, "rb")
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url) from None
    except Exception as error:  # each file system has its own classes
        raise OSError(f"cannot open {url}: {error}") from error
    with file:
        yield file


@contextmanager
def open_binary(path: PathLike) -> Iterator[IO[bytes]]:
    """A file's decompressed content. `-` is standard input."""
    with _open(path) as raw, _codec(raw, path, "rb") as file:
        yield file


def read_bytes(path: PathLike, size: int = _BLOCK_BYTES) -> Generator[bytes, None, None]:
    """`open_binary` in blocks."""
    with open_binary(path) as file:
        read = file.readline if is_terminal(path) else file.read
        try:
            while block := read(size):
                yield block
        except Exception as error:  # each codec has its own classes for damaged data
            raise OSError(f"cannot read {display_name(path)}: {error}") from error


def check_encoding(encoding: str) -> None:
    try:
        b"a".decode(encoding, "ignore")
    except (LookupError, TypeError):
        raise ValueError(f"{encoding!r} is not a text encoding") from None


def read_lines(
    path: PathLike,
    encoding: str | None = None,
    size: int = _BLOCK_BYTES,
    *,
    cut_lines: bool = False,
    option: str = "--encoding",
) -> Generator[str, None, None]:
    """A file's text in blocks of whole lines, each ended by `\\n`. A binary file is an error.

    Args:
        path: The file.
        encoding: None for a file that is always UTF-8.
        size: Of a block, in bytes.
        cut_lines: Give a line longer than two blocks in pieces, of which only the last is ended.
        option: How the user sets `encoding`.
    """
    advice = f"if it is text in another encoding, name that with {option} (in Python, encoding=)"
    if encoding is None:
        encoding, advice = "utf-8", "save it as UTF-8, since --encoding applies only to the corpus"
    check_encoding(encoding)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    name, line, held, previous = display_name(path), 1, 0, b""
    unfinished: list[str] = []
    is_cut = False
    try:
        for block in read_bytes(path, size):
            if previous:
                line += int(np.count_nonzero(np.frombuffer(previous, np.uint8) == ord("\n")))
            elif kind := binary_kind(block, encoding):
                raise ValueError(f"{name} is {kind}" + f"; {advice}" * (kind == UNKNOWN))
            text, previous = decoder.decode(block), block
            if end := text.rfind("\n") + 1:
                yield _without_marks("".join([*unfinished, text[:end]]), is_cut)
                unfinished, held, is_cut = [], 0, False
            elif cut_lines and held:
                yield _without_marks("".join([*unfinished, text]), is_cut)
                unfinished, is_cut = [], is_cut or any([*unfinished, text])
                continue
            elif (held := held + len(block)) > MAX_LINE:
                raise ValueError(f"{name}, line {line}: longer than the limit of 2 GB")
            unfinished.append(text[end:])
        if decoder.getstate()[0]:  # the file ends inside a character
            line += previous.count(b"\n")
        last = _without_marks("".join(unfinished) + decoder.decode(b"", final=True), is_cut)
        if last or is_cut:
            yield last.removesuffix("\n") + "\n"
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
        raise ValueError(f"{name}, line {line}: not {encoding} text; {advice}") from None


def _without_marks(text: str, starts_inside_line: bool) -> str:
    """A byte-order mark starts a file, and so any line of files that were joined."""
    if "\ufeff" not in text:
        return text
    return (text if starts_inside_line else text.removeprefix("\ufeff")).replace("\n\ufeff", "\n")


def check_writable(path: PathLike) -> None:
    """Raise `OSError` now if a file could not be put at `path` after long work."""
    if path == "-":
        raise OSError(errno.EINVAL, "The output must be a file, not standard output", "-")
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "Its folder does not exist", os.fspath(path))
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", os.fspath(path))
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))


@contextmanager
def atomic_output(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary file that is compressed as its name says and appears at `path` once complete."""
    # gzip's default level, 9, takes several times as long as 4 for a few percent.
    options = {"compresslevel": 4} if _compression(path) == "gzip" else {}
    check_writable(path)
    target = Path(path).expanduser().resolve()
    try:
        with replacing(target) as raw, _codec(raw, path, "wb", **options) as file:
            yield file
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
