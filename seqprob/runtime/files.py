"""Reading local, remote and compressed files, and writing files whole or not at all."""

import errno
import os
import re
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from seqprob.runtime.replacing import replacing

PathLike = str | os.PathLike[str]


BLOCK_BYTES = 1 << 23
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


def read_bytes(path: PathLike, size: int = BLOCK_BYTES) -> Generator[bytes, None, None]:
    """`open_binary` in blocks."""
    with open_binary(path) as file:
        read = file.readline if is_terminal(path) else file.read
        try:
            while block := read(size):
                yield block
        except Exception as error:  # each codec has its own classes for damaged data
            raise OSError(f"cannot read {display_name(path)}: {error}") from error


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
