"""Cutting a line that is too long to hold, such as a genome or text8, where no token changes."""

from collections.abc import Iterable, Iterator

import regex

# No marker may stand beside a cut, since those at the edge of a sentence are dropped.
_BETWEEN_WORDS = regex.compile(r"(?r)(?<=.{3}[^ \t\n])(?<!</?s>)[ \t]+(?=[^ \t\n].{3})(?!</?s>)")
# Marks and Hangul vowels may compose with the character before them.
_BETWEEN_CHARACTERS = regex.compile(r"(?r)(?<=[^ \t\n])[ \t]*(?=[^ \t\n\p{M}\u1160-\u11ff])")


def cut_long_lines(pieces: Iterable[str], characters: bool) -> Iterator[tuple[str, str | None]]:
    """Text in any pieces, as runs that end with a line or between two tokens.

    With each comes the white space at which its last line was cut, or None if that line is whole.
    """
    place = _BETWEEN_CHARACTERS if characters else _BETWEEN_WORDS
    held: list[str] = []
    for piece in pieces:
        if piece.endswith("\n"):
            yield "".join([*held, piece]), None
            held = []
        elif cut := place.search(piece, piece.rfind("\n") + 1):
            yield "".join([*held, piece[: cut.start()]]), cut[0]
            held = [piece[cut.end() :]]
        else:
            held.append(piece)
