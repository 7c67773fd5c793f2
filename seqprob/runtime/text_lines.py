"""A file's bytes as lines of text."""

import codecs
import io
from collections.abc import Generator

import numpy as np

from seqprob.runtime.files import BLOCK_BYTES, PathLike, display_name, read_bytes
from seqprob.runtime.signatures import UNKNOWN, binary_kind

MAX_LINE = 2**31 - 1
"""In bytes. Kernels hold places in a block as int32."""


def check_encoding(encoding: str) -> None:
    try:
        b"a".decode(encoding, "ignore")
    except (LookupError, TypeError):
        raise ValueError(f"{encoding!r} is not a text encoding") from None


def read_lines(
    path: PathLike,
    encoding: str | None = None,
    size: int = BLOCK_BYTES,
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
