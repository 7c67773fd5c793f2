"""Reading local, remote and compressed files, and writing files whole or not at all."""

import codecs
import errno
import io
import os
import sys
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np

PathLike = str | os.PathLike[str]

_BLOCK_BYTES = 1 << 23
_COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".lzma": "lzma", ".zst": "zstd"}


def display_name(path: PathLike) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def _compression(path: PathLike) -> str | None:
    return _COMPRESSION.get(Path(path).suffix.lower())


def inner_extension(path: PathLike) -> str:
    """The extension that gives the format: `.arpa` for `LM.ARPA.gz`."""
    return Path(Path(path).stem if _compression(path) else path).suffix.lower()


def _codec(file: IO[bytes], path: PathLike, mode: str, **options: Any) -> Any:
    if (compression := _compression(path)) is None:
        return nullcontext(file)
    from fsspec.compression import compr

    return compr[compression](file, mode=mode, **options)


def _open(path: PathLike) -> Any:
    if path == "-":
        return nullcontext(sys.stdin.buffer)
    if "://" not in os.fspath(path):
        return open(os.path.expanduser(path), "rb")
    import fsspec

    try:
        return fsspec.open(os.fspath(path), "rb")
    except ImportError as error:
        raise ValueError(f"cannot open {path}: {error}") from error


def read_bytes(path: PathLike, size: int = _BLOCK_BYTES) -> Generator[bytes, None, None]:
    """A file's decompressed content, in blocks. `-` is standard input."""
    with _open(path) as raw, _codec(raw, path, "rb") as file:
        # A person at a terminal gets an answer after each line.
        read = file.readline if path == "-" and file.isatty() else file.read
        try:
            while block := read(size):
                yield block
        except Exception as error:  # each codec has its own classes for damaged data
            raise OSError(f"cannot read {display_name(path)}: {error}") from error


def read_lines(
    path: PathLike, encoding: str = "utf-8", size: int = _BLOCK_BYTES
) -> Generator[str, None, None]:
    """A file's text in blocks of whole lines, each ended by `\\n`."""
    try:
        b"a".decode(encoding, "ignore")
    except LookupError:
        raise ValueError(f"{encoding!r} is not a text encoding") from None
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(codec)(), translate=True)
    line = 1
    unfinished: list[str] = []
    try:
        for block in read_bytes(path, size):
            text = decoder.decode(block)
            if end := text.rfind("\n") + 1:
                yield "".join([*unfinished, text[:end]])
                unfinished.clear()
                line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            unfinished.append(text[end:])
        if last := "".join(unfinished) + decoder.decode(b"", final=True):
            yield last.removesuffix("\n") + "\n"
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
        raise ValueError(
            f"{display_name(path)}, line {line}: not {encoding} text; if it is text in another "
            "encoding, name that with --encoding (in Python, encoding=)"
        ) from None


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
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` if the block succeeds, and vanishes if not."""
    check_writable(path)
    target = Path(path).expanduser().resolve()
    with tempfile.TemporaryDirectory(prefix=".seqprob-", dir=target.parent) as folder:
        temporary = Path(folder, target.name)
        temporary.touch()
        # Replacing a private file must not make it readable, whatever the writer does.
        mode = (target if target.exists() else temporary).stat().st_mode
        try:
            yield temporary
        except OSError as error:
            raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
        temporary.chmod(mode)
        temporary.replace(target)


@contextmanager
def atomic_output(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary file that is compressed as its name says and appears at `path` once complete."""
    # gzip's default level, 9, takes several times as long as 4 for a few percent.
    options = {"compresslevel": 4} if _compression(path) == "gzip" else {}
    with (
        atomic_path(path) as temporary,
        temporary.open("wb") as raw,
        _codec(raw, path, "wb", **options) as file,
    ):
        yield file
