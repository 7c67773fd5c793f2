"""The words that a corrector may choose, and how word-like any other string is."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import chain, groupby

import numpy as np
import regex

from seqprob.runtime.threads import even_ranges, thread_count

WORD = r"[\p{L}\p{M}]+(?:['’-][\p{L}\p{M}]+)*"

_PAIRS_AT_ONCE = 1 << 24
_SYMBOLS = 40  # the commonest letters, and one each for the rest and for a word's edge
_ORDER = 4
_LONGEST_AFFIX, _SHORTEST_STEM = 4, 4
_ENDINGS = 8  # the commonest, which a new word may also lack


def folded(word: str) -> str:
    """The form in which words are compared."""
    return unicodedata.normalize("NFC", word).lower().replace("’", "'")


class Lexicon:
    """Folded words, made of letters with perhaps an apostrophe or a hyphen inside."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = set(map(folded, filter(regex.compile(WORD).fullmatch, words)))
        ordered = sorted(sorted(self.words), key=len)
        self._by_length = {length: list(run) for length, run in groupby(ordered, len)}
        self._letters = [c for c, _ in Counter("".join(ordered)).most_common(_SYMBOLS - 2)]
        self._table = self._fit_letters(ordered)
        self._affixes = Counter(chain.from_iterable(map(self._added_affixes, ordered)))
        self._endings = [(a[1:], n) for a, n in self._affixes.most_common(_ENDINGS) if a[0] == "+"]

    def neighbours(self, words: list[str], edits: int) -> tuple[list[str], list[str]]:
        """Pairs, as two lists, of a given word and another of the lexicon's within `edits`."""
        from rapidfuzz import distance, process

        typed: list[str] = []
        meant: list[str] = []
        for length, run in groupby(sorted(words, key=len), len):
            lengths = range(length - edits, length + edits + 1)
            given, near = list(run), [w for n in lengths for w in self._by_length.get(n, [])]
            for begin, end in even_ranges(len(given), max(1, _PAIRS_AT_ONCE // (len(near) + 1))):
                table = process.cdist(
                    given[begin:end],
                    near,
                    scorer=distance.OSA.distance,
                    score_cutoff=edits,
                    dtype=np.uint8,
                    workers=thread_count(),
                )
                rows, columns = np.divmod(np.flatnonzero(table - 1 < edits), max(len(near), 1))
                typed += map(given.__getitem__, (rows + begin).tolist())
                meant += map(near.__getitem__, columns.tolist())
        return typed, meant

    def log_probs(self, words: list[str]) -> np.ndarray:
        """`[N]`: log P(spelling | a new word), which is a listed word's relative or a fresh one."""
        starts = np.cumsum([0, *(len(word) + 1 for word in words)])[:-1]
        fresh = np.add.reduceat(self._table[self._ngrams(words)], starts)
        with np.errstate(divide="ignore"):
            related = np.log(np.fromiter(map(self._as_a_relative, words), np.float32, len(words)))
        return np.logaddexp(fresh, related)

    def _as_a_relative(self, word: str) -> float:
        """The chance of picking a listed word, and of the change of affix that makes this one."""
        ways = sum(self._affixes[affix] for affix in self._added_affixes(word))
        ways += sum(count for ending, count in self._endings if word + ending in self.words)
        return ways / max(len(self.words), 1) ** 2

    def _added_affixes(self, word: str) -> list[str]:
        """Those that turn a listed word into this one: `+s` for an ending, `un+` for a prefix."""
        sizes = range(1, min(_LONGEST_AFFIX, len(word) - _SHORTEST_STEM) + 1)
        endings = [f"+{word[-n:]}" for n in sizes if word[:-n] in self.words]
        return endings + [f"{word[:n]}+" for n in sizes[1:] if word[n:] in self.words]

    def _ngrams(self, words: list[str]) -> np.ndarray:
        """For each letter and each word's end, the number of the n-gram that it closes."""
        edge = "\n" * (_ORDER - 1)
        text = edge + "".join([word + edge for word in words])
        points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
        symbols = np.ones(points.max() + 1, np.int64)
        for symbol, letter in enumerate(self._letters, 2):
            symbols[ord(letter) : ord(letter) + 1] = symbol
        symbols[ord("\n")] = 0
        if not words:
            return symbols[:0]
        windows = np.lib.stride_tricks.sliding_window_view(symbols[points], _ORDER)
        return windows[windows[:, -2:].any(1)] @ _SYMBOLS ** np.arange(_ORDER)[::-1]

    def _fit_letters(self, words: list[str]) -> np.ndarray:
        """Witten-Bell estimates for every n-gram of letters, with each word counted once."""
        ngrams, probs = self._ngrams(words), np.float32(1 / _SYMBOLS)
        for order in range(1, _ORDER + 1):
            seen = np.bincount(ngrams % _SYMBOLS**order, minlength=_SYMBOLS**order)
            counts = seen.astype(np.float32).reshape([_SYMBOLS] * order)
            types = np.count_nonzero(counts, -1, keepdims=True).clip(1).astype(np.float32)
            probs = (counts + types * probs) / (counts.sum(-1, keepdims=True) + types)
        return np.log(probs).ravel()
