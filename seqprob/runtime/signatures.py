"""Naming a binary file by its first bytes."""

import codecs
import re

UNKNOWN = "binary, or UTF-16 text"

_UNNAMED = "compressed, but its name does not end with "
_SIGNATURES = {
    rb"[\s\S]{5}\0\0\0\{": "a saved model, not text",
    rb"PAR1\x15": "a Parquet table, but its name does not end with .parquet",
    rb"ARROW1\0\0|\xff\xff\xff\xff": "an Arrow table, but its name does not end with .arrow",
    rb"\x1f\x8b": _UNNAMED + ".gz",
    rb"BZh[1-9]1AY&SY": _UNNAMED + ".bz2",
    rb"\xfd7zXZ\0": _UNNAMED + ".xz",
    rb"\x28\xb5\x2f\xfd": _UNNAMED + ".zst",
    rb"PK\x03\x04": "a zip archive, such as an office document or a checkpoint, not text",
    rb"[\s\S]{257}ustar[ \0]{1,2}[0\0]": "a tar archive, not text",
    rb"%PDF-\d": "a PDF document, not text",
    rb"\{\\rtf\d": "an RTF document, not plain text",
    rb"mmap lm http": "a KenLM binary, not text",
    rb"\x80[\x02-\x05]": "a Python pickle, not text",
}
_ANY = re.compile(b"|".join(b"(%b)" % signature for signature in _SIGNATURES))
_KINDS = list(_SIGNATURES.values())


def binary_kind(head: bytes, encoding: str) -> str | None:
    """What a file that starts with `head` is, in words that follow "is"; None if it may be text."""
    if codecs.lookup(encoding).name.startswith(("utf-16", "utf-32")):
        return None
    if found := _ANY.match(head):
        return _KINDS[(found.lastindex or 0) - 1]
    if head.find(b"\0", 0, 1 << 14) >= 0:
        return UNKNOWN
    return None
