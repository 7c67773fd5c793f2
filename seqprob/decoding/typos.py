"""The noisy channel: how likely a typist is to turn one word into another."""

import math
import random
import string
from collections.abc import Sequence

import numpy as np

_LETTERS = 26
_KINDS = 4  # a letter is dropped, added or replaced, or two are swapped
_SECOND_EDIT = 0.05  # of the typos


def log_likelihoods(typed: Sequence[str], meant: Sequence[str]) -> np.ndarray:
    """`[N]`: log P(typed | meant, a typo was made), after Kernighan et al. (1990).

    The four kinds of edit are equally likely, as are the places and the letters.
    """
    from rapidfuzz import distance, process

    edits, unswapped = (
        process.cpdist(typed, meant, scorer=metric.distance).astype(np.int64)
        for metric in (distance.OSA, distance.Levenshtein)
    )
    length = np.fromiter(map(len, meant), np.int64, len(meant))
    growth = np.fromiter(map(len, typed), np.int64, len(typed)) - length
    with_a_letter = np.maximum(edits - (unswapped - edits) - np.maximum(-growth, 0), 0)
    cost = edits * np.log(_KINDS * length) + with_a_letter * math.log(_LETTERS)
    return (edits - 1) * math.log(_SECOND_EDIT) - cost


def single_edits(word: str, alphabet: str) -> list[str]:
    """Every other string within one edit."""
    cuts = [(word[:i], word[i:]) for i in range(len(word) + 1)]
    edits = [a + b[1:] for a, b in cuts] + [a + b[1::-1] + b[2:] for a, b in cuts]
    edits += [a + letter + b[n:] for a, b in cuts for letter in alphabet for n in (0, 1)]
    return sorted(set(edits) - {word, ""})


def misspell(word: str, draw: random.Random, alphabet: str = string.ascii_lowercase) -> str:
    """The word, of two letters or more, with one random edit. It may become another real word."""
    while True:
        at, letter = draw.randrange(len(word)), draw.choice(alphabet)
        gap = draw.randrange(len(word) + 1)
        edits = (
            word[:at] + word[at + 1 :],
            word[:gap] + letter + word[gap:],
            word[:at] + letter + word[at + 1 :],
            word[:at] + word[at : at + 2][::-1] + word[at + 2 :],
        )
        if (typo := draw.choice(edits)) != word:
            return typo
