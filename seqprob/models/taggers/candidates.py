"""The states that the HMM tagger considers for each word, and their scores.

This depends on spelling and runs once for each distinct word, so it stays on the CPU.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqprob.data import Corpus, Vocabulary
from seqprob.data.tag_counts import TagCounts
from seqprob.models.taggers.guesser import Guesser
from seqprob.models.taggers.spelling import Speller
from seqprob.models.taggers.states import States
from seqprob.ops.lattice import Candidates
from seqprob.runtime.jit import FAST_MATH, inline, kernel
from seqprob.runtime.threads import even_ranges, parallel_map

_PRIOR = 0.6  # the guesser's weight beside a word's own counts, in tokens
_SHARPNESS = 1.25  # the transitions are overconfident, so the word's evidence is raised to this
_MOST_TAGS, _LEAST_SHARE = 16, 0.003  # of the likeliest tag's probability
_OPENER_SHARE = 0.02  # of the weight of `I-NP`, which is lent to `B-NP`
_WORDS_AT_ONCE = 1 << 11


class _Lists(NamedTuple):
    """`Candidates` with each list's size in place of its offset."""

    sizes: np.ndarray
    states: np.ndarray
    scores: np.ndarray

    def candidates(self, device: torch.device) -> Candidates:
        first = np.zeros(len(self.sizes) + 1, np.int64)
        self.sizes.cumsum(out=first[1:])
        return Candidates(*(torch.from_numpy(part).to(device) for part in (first, *self[1:])))


@inline
def _place(listed: np.ndarray, key: int) -> int:
    """The index of a key among sorted ones, or -1."""
    low, high = 0, len(listed)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if listed[middle] < key else (low, middle)
    return low if low < len(listed) and listed[low] == key else -1


@kernel(fastmath=FAST_MATH)
def _guess(keys: np.ndarray, guesser: tuple, logits: np.ndarray, weights: np.ndarray) -> None:
    """Add the guesser's P(tag | spelling), as `_PRIOR` tokens, to `weights[T]`."""
    features, table, open_tags = guesser
    for t in range(len(logits)):
        logits[t] = 0
    for key in keys:
        row = table[_place(features, key) + 1]
        for t in range(len(logits)):
            logits[t] += row[t]
    peak, total = logits[0], 0.0
    for logit in logits:
        peak = max(peak, logit)
    for t in range(len(logits)):
        logits[t] = np.exp(logits[t] - peak) if logits[t] > peak - 16 else 0
        total += logits[t]
    for t in range(len(logits)):
        weights[open_tags[t]] += _PRIOR * logits[t] / total


@kernel
def _restrict(weights: np.ndarray, allowed: np.ndarray) -> None:
    """Leave only the tags of the lexicon, and none of them too light to be kept."""
    own, top = np.empty(len(allowed)), _PRIOR
    for i, tag in enumerate(allowed):
        own[i], top = weights[tag], max(top, weights[tag])
    for tag in range(len(weights)):
        weights[tag] = 0
    for i, tag in enumerate(allowed):
        weights[tag] = max(own[i], 2 * _LEAST_SHARE * top)


@kernel
def _likeliest(weights: np.ndarray, standalone: np.ndarray, chosen: np.ndarray) -> int:
    """Write the tags to keep to `chosen` and count them. One of them needs no neighbour."""
    top, free, count = 0.0, -1, 0
    for tag, weight in enumerate(weights):
        top = max(top, weight)
        if len(standalone) and standalone[tag] == tag and (free < 0 or weight > weights[free]):
            free = tag
    for tag, weight in enumerate(weights):
        if weight > _LEAST_SHARE * top or tag == free:
            chosen[count] = tag
            count += 1
        if count > _MOST_TAGS:
            lightest = int(chosen[0] == free)
            for i in range(count):
                if chosen[i] != free and weights[chosen[i]] <= weights[chosen[lightest]]:
                    lightest = i
            count -= 1
            for i in range(lightest, count):
                chosen[i] = chosen[i + 1]
    return count


@kernel
def _fill(keys: np.ndarray, ids: np.ndarray, lexicon: tuple, tables: tuple, out: _Lists) -> int:
    """Score each word's tags by Bayes' rule: P(word | state) ∝ P(tag | word) / P(state)."""
    guesser, (first, tags, counts), (_, state_keys, state_counts), standalone = tables
    tag_count, (allowed_first, allowed) = len(state_counts) - len(state_keys) - 2, lexicon
    logits, weights = np.empty(len(guesser[2]), np.float32), np.empty(tag_count)
    chosen, filled = np.empty(_MOST_TAGS + 1, np.int64), 0
    for word, id_ in enumerate(ids):
        for tag in range(tag_count):
            weights[tag] = 0
        _guess(keys[word], guesser, logits, weights)
        if id_ >= 0:
            for pair in range(first[id_], first[id_ + 1]):
                weights[tags[pair]] += counts[pair]
        for tag, other in enumerate(standalone):
            weights[other] += _OPENER_SHARE * weights[tag] * (other != tag)
        if allowed_first[word] < allowed_first[word + 1]:
            _restrict(weights, allowed[allowed_first[word] : allowed_first[word + 1]])
        out.sizes[word] = _likeliest(weights, standalone, chosen)
        for tag in chosen[: out.sizes[word]]:
            place = _place(state_keys, id_ * tag_count + tag)
            out.states[filled] = state = tag if place < 0 else place + tag_count + 2
            out.scores[filled] = _SHARPNESS * np.log(weights[tag]) - np.log(state_counts[state])
            filled += 1
    return filled


@kernel
def _word_types(tokens: np.ndarray, offsets: np.ndarray, words: int) -> tuple:
    """Each token's type, and the types: twice the word, plus 1 where it opens a sentence."""
    numbers, types = np.zeros(2 * words, np.int32), np.empty(2 * words, np.int64)
    rows, count = np.empty(len(tokens), np.int32), 0
    for sentence in range(len(offsets) - 1):
        for token in range(offsets[sentence], offsets[sentence + 1]):
            own = 2 * tokens[token] + (token == offsets[sentence])
            if not 0 <= own < len(numbers):
                raise ValueError("the corpus has an id that is none of its words")
            if not numbers[own]:
                types[count] = own
                count += 1
                numbers[own] = count
            rows[token] = numbers[own] - 1
    return rows, types[:count]


@kernel
def _merge(lists: np.ndarray, stored: tuple, guessed: _Lists) -> _Lists:
    """The stored `lists[W]`, with the next guessed list wherever one is negative."""
    (first, states, scores), total = stored, len(guessed.states)
    for own in lists:
        total += first[own + 1] - first[own] if own >= 0 else 0
    out = _Lists(np.empty_like(lists), np.empty(total, np.int32), np.empty(total, np.float32))
    filled = word = read = 0
    for i, own in enumerate(lists):
        out.sizes[i] = first[own + 1] - first[own] if own >= 0 else guessed.sizes[word]
        for k in range(out.sizes[i]):
            out.states[filled] = states[first[own] + k] if own >= 0 else guessed.states[read + k]
            out.scores[filled] = scores[first[own] + k] if own >= 0 else guessed.scores[read + k]
            filled += 1
        if own < 0:
            word, read = word + 1, read + out.sizes[i]
    return out


def _arrays(tensors: Sequence[Tensor]) -> tuple[np.ndarray, ...]:
    return tuple(np.ascontiguousarray(tensor.numpy(force=True)) for tensor in tensors)


class Chooser:
    """Makes the lists of candidates.

    Args:
        vocabulary: The tagger's.
        speller: Finds the features of words.
        tables: The guesser, which is the prior of every word's tags, the counts, and the states.
        lexicon: For some words, the only tags that they may have.
        standalone: See `spans.standalone_tags`. If given, every list gets such a tag.
        stored: The attribute of that name, if it is at hand.

    Attributes:
        stored: List 2w is word w inside a sentence, and 2w + 1 the same word at the start of one.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        speller: Speller,
        tables: tuple[Guesser, TagCounts, States],
        lexicon: Mapping[str, Sequence[int]],
        standalone: Sequence[int],
        stored: Candidates | None = None,
    ) -> None:
        self._vocabulary, self._speller, self._lexicon = vocabulary, speller, lexicon
        self._tables = (*map(_arrays, tables), np.array(standalone, np.int64))
        self.stored = self._of_vocabulary() if stored is None else stored
        self._stored = _arrays(self.stored)

    def _of_vocabulary(self) -> Candidates:
        types = np.arange(2 * len(self._vocabulary))
        words = list(chain.from_iterable(zip(*[self._vocabulary.words] * 2, strict=True)))
        return self._lists(words, types >> 1, types & 1).candidates(torch.device("cpu"))

    def _lists(self, words: list[str], ids: np.ndarray, initial: np.ndarray) -> _Lists:
        """The lists of words whose `ids` are -1 if they are unknown."""

        def chunk(span: tuple[int, int]) -> _Lists:
            own, count = slice(*span), span[1] - span[0]
            keys = self._speller.keys(words[own], ids[own], initial[own])
            room = count * _MOST_TAGS
            out = _Lists(np.empty(count, int), np.empty(room, np.int32), np.empty(room, np.float32))
            filled = _fill(keys, ids[own], self._allowed(words[own]), self._tables, out)
            return _Lists(out.sizes, out.states[:filled], out.scores[:filled])

        parts = parallel_map(chunk, even_ranges(len(words), _WORDS_AT_ONCE))
        return (
            parts[0] if len(parts) == 1 else _Lists(*map(np.concatenate, zip(*parts, strict=True)))
        )

    def _allowed(self, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The offsets and tags of these words' entries in the lexicon."""
        if not self._lexicon:
            return np.zeros(len(words) + 1, int), np.empty(0, int)
        listed = [self._lexicon.get(word, ()) for word in words]
        return np.cumsum([0, *map(len, listed)]), np.fromiter(chain.from_iterable(listed), int)

    def of_corpus(self, corpus: Corpus, device: torch.device) -> tuple[Candidates, Tensor]:
        """The lists of a text's words, and each token's list `[N]`."""
        vocabulary = self._vocabulary
        rows, types = _word_types(*_arrays([corpus.ids, corpus.offsets]), len(corpus.words))
        words, initial = types >> 1, types & 1
        ids = vocabulary.word_ids(corpus).numpy()[words]
        lists, unknown = 2 * ids + initial, np.flatnonzero(ids == vocabulary.unk_id)
        guessed = _Lists(lists[:0], self._stored[1][:0], self._stored[2][:0])
        if len(unknown):
            lists[unknown] = -1
            spelled = list(map(corpus.words.__getitem__, words[unknown].tolist()))
            spelled = vocabulary.tokenizer.normalize(spelled)
            guessed = self._lists(spelled, lists[unknown], initial[unknown])
        merged = _merge(lists, self._stored, guessed)
        return merged.candidates(device), torch.from_numpy(rows).to(device)
