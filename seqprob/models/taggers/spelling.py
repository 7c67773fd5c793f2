"""Features of a word's spelling and of its relatives in the training text, as 64-bit hashes."""

import unicodedata
from typing import NamedTuple

import numpy as np
import torch
from numpy import uint64
from torch import Tensor

from seqprob.data import Packed
from seqprob.data.tag_counts import TagCounts
from seqprob.runtime.jit import inline, kernel

# Where each kind of feature starts among a word's keys. Saved models depend on these hashes.
_CASE, _SHAPE, _LENGTH, _CASED_ENDING, _SUFFIXES, _PREFIXES, _TWIN, _STEM = 0, 1, 2, 3, 4, 9, 12, 14
FEATURES = 17
_SEED, _MULTIPLIER = 0x2545F4914F6CDD1D, 0x9E3779B97F4A7C15
_CLASSES = {"Lu": "X", "Lt": "X", "Ll": "x", "L": "o", "M": None, "N": "d"}


class _Shapes(dict[int, str]):
    """For `str.translate`: letters and digits become their class, and marks a space."""

    def __missing__(self, code: int) -> str:
        category = unicodedata.category(chr(code))
        self[code] = _CLASSES.get(category, _CLASSES.get(category[0], chr(code))) or " "
        return self[code]


_SHAPES = _Shapes()


class WordTypes(NamedTuple):
    """A text's words, and once more those that open a sentence, where a capital says less."""

    ids: Tensor
    """`[W]`: the word that each type is."""
    initial: Tensor
    """`[W]`: whether it opens a sentence."""
    rows: Tensor
    """`[N]`, int32: each token's type."""

    @classmethod
    def of(cls, sentences: Packed, size: int) -> "WordTypes":
        """The types of sentences whose ids are below `size`."""
        starts, rows = sentences.offsets[:-1][sentences.lengths > 0], sentences.ids.clone()
        openers, places = rows[starts].unique(return_inverse=True)
        rows[starts] = places.int() + size
        ids = torch.cat([torch.arange(size, device=rows.device), openers])
        return cls(ids, torch.arange(len(ids), device=rows.device) >= size, rows)


def _code_points(joined: str, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(words) + 1, np.int64)
    np.fromiter(map(len, words), np.int64, len(words)).cumsum(out=offsets[1:])
    return np.frombuffer(bytearray(joined, "utf-32-le", "surrogatepass"), np.uint32), offsets


@kernel
def _mix(key: int, value: int) -> int:
    mixed = (uint64(key) ^ uint64(value)) * uint64(_MULTIPLIER)
    return np.int64(mixed ^ (mixed >> uint64(29)))  # type: ignore[return-value]


@kernel
def _hash(key: int, text: np.ndarray, begin: int, end: int) -> int:
    for at in range(begin, end):
        key = _mix(key, int(text[at]))
    return _mix(key, begin - end)


@kernel
def _own_features(word: np.ndarray, classes: np.ndarray, initial: int, keys: np.ndarray) -> None:
    """Case, shape, length and affixes, from a lower-cased word and its characters' classes."""
    length, shape, last, upper, lower = len(word), _SEED, 0, 0, 0
    for kind in classes:
        if kind != last and kind != ord(" "):
            shape, last = _mix(shape, int(kind)), int(kind)
        upper, lower = upper | (kind == ord("X")), lower | (kind == ord("x"))
    capitals = upper * (2 - lower)  # none, some or all
    keys[_CASE] = _mix(_SEED, capitals + 3 * (upper & initial))
    keys[_SHAPE], keys[_LENGTH] = shape, _mix(_mix(_SEED, capitals), min(length, 12))
    keys[_CASED_ENDING] = _hash(_SEED + upper, word, max(length - 2, 0), length)
    for n in range(min(length, _PREFIXES - _SUFFIXES)):
        keys[_SUFFIXES + n] = _hash(_SEED, word, length - n - 1, length)
    for n in range(min(length, _TWIN - _PREFIXES)):
        keys[_PREFIXES + n] = _hash(_SEED, word, 0, n + 1)


@inline
def _compare(word: np.ndarray, text: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """How many letters a word shares with `text[start:stop]`, and a sign for which sorts later."""
    shared, most = 0, min(len(word), stop - start)
    while shared < most and word[shared] == text[start + shared]:
        shared += 1
    if shared < most:
        return shared, 1 if word[shared] > text[start + shared] else -1
    return shared, len(word) - (stop - start)


@kernel
def _relative_features(word: np.ndarray, own_id: int, known: tuple, keys: np.ndarray) -> None:
    """What a word's neighbours in the sorted list of known words say about it."""
    text, offsets, ids, tags = known
    low, high = 0, len(ids)
    while low < high:
        middle = (low + high) >> 1
        if _compare(word, text, offsets[middle], offsets[middle + 1])[1] > 0:
            low = middle + 1
        else:
            high = middle
    # The same letters in another case. A word is never its own evidence.
    twin = -1
    while high < len(ids) and _compare(word, text, offsets[high], offsets[high + 1])[1] == 0:
        if twin < 0 and ids[high] != own_id:
            twin = tags[high]
        high += 1
    keys[_TWIN] = _mix(keys[_CASE], twin)
    keys[_TWIN + 1] = _mix(_SEED, twin) if twin >= 0 else 0
    # The shortest of the words that start most like it is often another form of the same stem.
    relative, best, shared = -1, 0, 0
    for other in (low - 1, high):
        if 0 <= other < len(ids):
            n = _compare(word, text, offsets[other], offsets[other + 1])[0]
            closeness = (n << 20) - (offsets[other + 1] - offsets[other])
            if n >= 2 and closeness >= best:
                relative, best, shared = other, closeness, n
    if relative >= 0:
        tag, ending = tags[relative], _hash(_SEED, word, shared, len(word))
        keys[_STEM] = _mix(_mix(_SEED, tag), min(shared, 6) // 2 * 4 + min(len(word) - shared, 3))
        keys[_STEM + 1] = _mix(ending, tag)
        keys[_STEM + 2] = _hash(ending, text, offsets[relative] + shared, offsets[relative + 1])


@kernel
def _features(
    words: tuple, shapes: tuple, known: tuple, ids: np.ndarray, initial: np.ndarray, out: np.ndarray
) -> None:
    (text, offsets), (classes, class_offsets) = words, shapes
    for i in range(len(out)):
        word, keys = text[offsets[i] : offsets[i + 1]], out[i]
        _own_features(word, classes[class_offsets[i] : class_offsets[i + 1]], initial[i], keys)
        _relative_features(word, ids[i], known, keys)
        for slot in range(FEATURES):
            keys[slot] = _mix(keys[slot], slot) if keys[slot] else 0


class Speller:
    """Describes words by their case, shape, length, affixes, and the tags of words like them.

    Args:
        words: A vocabulary's.
        counts: Their tags in the training text.
    """

    def __init__(self, words: list[str], counts: TagCounts) -> None:
        totals, ids = counts.word_totals().sort(descending=True, stable=True)
        lowered = list(map(str.lower, words))
        order = sorted(ids[totals > 0].tolist(), key=lowered.__getitem__)
        known, ids = list(map(lowered.__getitem__, order)), ids.new_tensor(order)
        tags = counts.commonest(ids).long()
        self._known = (
            *_code_points("".join(known), known),
            ids.numpy(force=True),
            tags.numpy(force=True),
        )

    def features(self, words: list[str], ids: Tensor, initial: Tensor) -> Tensor:
        """`[W, FEATURES]`, int64 on the CPU, with 0 where a word lacks a feature.

        Args:
            words: W words.
            ids: `[W]`: their ids in the vocabulary.
            initial: `[W]`: whether each opens a sentence.
        """
        flags = (part.long().contiguous().numpy(force=True) for part in (ids, initial))
        return torch.from_numpy(self.keys(words, *flags))

    def keys(self, words: list[str], ids: np.ndarray, initial: np.ndarray) -> np.ndarray:
        """`features` on int64 arrays."""
        lowered, keys = list(map(str.lower, words)), np.zeros((len(words), FEATURES), np.int64)
        text = _code_points("".join(lowered), lowered)
        shapes = _code_points("".join(words).translate(_SHAPES), words)
        _features(text, shapes, self._known, ids, initial, keys)
        return keys


def common_features(keys: Tensor, uses: Tensor, least: int, most: int) -> Tensor:
    """The sorted features that are used `least` times or more; at most the `most` commonest.

    The features `keys[w]` are used `uses[w]` times.
    """
    distinct, places = np.unique(keys.numpy().ravel(), return_inverse=True)
    counts = np.bincount(places, uses.numpy().repeat(keys.shape[1]))
    counts[distinct == 0] = 0
    kept = np.argsort(-counts, kind="stable")[: max(1, min(most, int((counts >= least).sum())))]
    return torch.from_numpy(distinct[np.sort(kept)])


def feature_rows(listed: Tensor, keys: Tensor) -> Tensor:
    """For each key, its place in the sorted keys `listed`, counted from 1; 0 if it is not there."""
    keys = keys.to(listed.device)
    places = torch.searchsorted(listed, keys, out_int32=True).clamp_(max=len(listed) - 1)
    return (places + 1) * (listed.index_select(0, places.flatten()).view_as(keys) == keys)
