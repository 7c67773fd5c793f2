"""What a typed word might have been, as candidates for the lattice search."""

import math
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np
import regex
import torch
from torch import Tensor

from seqprob.contracts import LanguageModel
from seqprob.data import Packed
from seqprob.data.corpus import number_distinct
from seqprob.decoding import typos
from seqprob.decoding.lexicon import WORD, Lexicon, folded
from seqprob.decoding.stepping import continuation_log_probs
from seqprob.decoding.tokens import token_text
from seqprob.ops.segments import offsets_of, ranges
from seqprob.runtime.threads import even_ranges

FLOOR = -30.0
"""The least log-probability of a token, so that one impossible word leaves the rest to decide."""

# Numbers, addresses, options and the like do not fit, and are never changed.
CHUNK = regex.compile(
    rf"""([\p{{Ps}}\p{{Pi}}"'¿¡*]*)({WORD})([\p{{Pe}}\p{{Pf}}"'*.,;:!?…]*)""", regex.V1
)

_NEW_WORD_RATE = 0.05  # in right text, of words that the lexicon lacks
_NAME_BONUS = 5.0  # nats: an unknown word with a capital is more likely to be right
_LONGEST = 32  # letters in a word that is worth correcting
_SHORTEST_FOR_TWO_EDITS = 5
_WORDS_AT_ONCE = 1 << 10


class Proposals(NamedTuple):
    """The candidates of D chunks of text, each list opening with the chunk as it was typed."""

    texts: list[str]
    first: Tensor
    """`[D + 1]`"""
    scores: Tensor
    """`[C]`: log P(chunk | candidate), and the cost of spelling an unknown word."""
    tokens: Packed


class Proposer:
    """See `Corrector`. A chunk is what lies between spaces: a word with its punctuation."""

    def __init__(
        self, model: LanguageModel, words: Iterable[str] | None, error_rate: float, count: int
    ) -> None:
        self.model, self.error_rate, self.count = model, error_rate, count
        self.text = text = token_text(model.vocabulary)
        self.letters = "".join(
            sorted({folded(p) for p in text.pieces if len(p) == 1 and p.isalpha()})
        )
        self.lexicon = Lexicon(self._own_words() if words is None else words)
        self.free_spelling = words is None and text.kind == "characters"
        if not (self.letters if self.free_spelling else self.lexicon.words):
            raise ValueError("a corrector needs words made of letters, and there are none")
        self._ids: dict[str, int] = {}
        if text.whole_words:
            priors = model.predict(model.start(1, bos=False))[0].clamp(min=FLOOR)
            self._unknown_prior = float(priors[model.vocabulary.unk_id])
            order = priors.argsort().tolist()  # of the forms that fold alike, the likeliest wins
            self._ids = {folded(text.pieces[id_]): id_ for id_ in order}
            self._ids |= dict(zip(text.pieces, range(len(order)), strict=True))

    def _own_words(self) -> list[str]:
        if self.text.whole_words:
            return self.text.pieces
        whole = (p for p in self.text.pieces if p.startswith(" ") or p.endswith(" "))
        return self.text.join("", _singles(self.text.pieces, set(whole)))

    def __call__(self, chunks: list[str]) -> Proposals:
        parts = [_parts(chunk) for chunk in chunks]
        found = self._alternatives(list({folded(part[1]): None for part in parts if part}))
        texts, scores, counts = [], [], []
        for chunk, part in zip(chunks, parts, strict=True):
            others = found.get(folded(part[1]), []) if part else []
            texts += [chunk, *(part[0] + _recased(w, part[1]) + part[2] for w, _ in others if part)]
            scores += [math.log1p(-self.error_rate), *(score for _, score in others)]
            counts.append(1 + len(others))
        tokens, spelling = self._encode(texts)
        return Proposals(
            texts, offsets_of(torch.tensor(counts).long()), torch.tensor(scores) + spelling, tokens
        )

    def priors(self, tokens: Packed) -> Tensor:
        """`[N]`: the log-probability of each run of tokens, with no context."""
        model = self.model
        if model.sparse:  # whole runs at once, less their ends
            events = model.event_log_probs(tokens.to(model.device), bos=False).cpu()
            return tokens.sum_events(
                events.clamp(min=FLOOR).index_fill(0, tokens.event_offsets[1:] - 1, 0)
            )
        rows = torch.zeros(len(tokens), dtype=torch.long, device=model.device)
        state = model.start(1, bos=False)
        return continuation_log_probs(model, state, rows, tokens.to(model.device), FLOOR).cpu()

    def _alternatives(self, words: list[str]) -> dict[str, list[tuple[str, float]]]:
        """Each word's most promising neighbours, with log P(word | neighbour)."""
        found: dict[str, list[tuple[str, float]]] = {}
        words = sorted(words, key=len)
        for begin, end in even_ranges(len(words), _WORDS_AT_ONCE):
            typed, meant = self._pairs(words[begin:end])
            if not typed:
                continue
            channel = typos.log_likelihoods(typed, meant) + math.log(self.error_rate)
            (owner, _), (which, distinct) = number_distinct(typed), number_distinct(meant)
            tokens, spelling = self._encode(distinct)
            promise = channel + (self.priors(tokens) + spelling)[which].numpy()
            order = torch.from_numpy(np.lexsort((-promise, owner.numpy())))
            sizes = owner.bincount()
            for pair in order[ranges(offsets_of(sizes)[:-1], sizes.clamp(max=self.count))].tolist():
                found.setdefault(typed[pair], []).append((meant[pair], float(channel[pair])))
        return found

    def _pairs(self, words: list[str]) -> tuple[list[str], list[str]]:
        if self.free_spelling:
            edits = [typos.single_edits(word, self.letters) for word in words]
            typed = chain.from_iterable([w] * len(e) for w, e in zip(words, edits, strict=True))
            return list(typed), list(chain.from_iterable(edits))
        far = {
            w for w in words if len(w) >= _SHORTEST_FOR_TWO_EDITS and w not in self.lexicon.words
        }
        one = self.lexicon.neighbours([word for word in words if word not in far], 1)
        two = self.lexicon.neighbours([word for word in words if word in far], 2)
        # Where a hyphen goes is a matter of taste.
        pairs = zip(one[0] + two[0], one[1] + two[1], strict=True)
        kept = [(a, b) for a, b in pairs if a.replace("-", "") != b.replace("-", "")]
        return [a for a, _ in kept], [b for _, b in kept]

    def _encode(self, chunks: list[str]) -> tuple[Packed, Tensor]:
        """Each chunk's tokens after a space, and what spelling it adds to the model's score."""
        spelling = torch.zeros(len(chunks))
        if not self.text.whole_words:
            return self.text.encode(chunks, first=False), spelling
        rows, unk = list(map(self._word_ids, chunks)), self.model.vocabulary.unk_id
        new = {i: p[1] for i, row in enumerate(rows) if unk in row and (p := _parts(chunks[i]))}
        if new:
            # Models give <unk> anything from one rare word's mass to that of all new words. Here
            # it gets the latter, which the new words then share by their spelling.
            costs = self.lexicon.log_probs(list(map(folded, new.values())))
            names = torch.tensor([not word.islower() for word in new.values()])
            shift = math.log(_NEW_WORD_RATE) - self._unknown_prior
            spelling[list(new)] = torch.from_numpy(costs) + shift + _NAME_BONUS * names
        lengths = torch.tensor(list(map(len, rows))).long()
        return Packed(torch.tensor(list(chain(*rows))).int(), offsets_of(lengths)), spelling

    def _word_ids(self, chunk: str) -> list[int]:
        """A chunk is one word if the model knows it so, and else a word between marks."""
        if (id_ := self._find(chunk)) is not None:
            return [id_]
        unk = self.model.vocabulary.unk_id
        if not (part := CHUNK.fullmatch(chunk)):
            return [unk]
        word = unk if (id_ := self._find(part[2])) is None else id_
        return [
            i for i in (*map(self._find, part[1]), word, *map(self._find, part[3])) if i is not None
        ]

    def _find(self, word: str) -> int | None:
        return self._ids.get(word) if word in self._ids else self._ids.get(folded(word))


def _singles(pieces: list[str], chosen: set[str]) -> Packed:
    ids = torch.tensor([id_ for id_, piece in enumerate(pieces) if piece in chosen]).long()
    return Packed(ids, torch.arange(len(ids) + 1))


def _parts(chunk: str) -> tuple[str, str, str] | None:
    """A chunk's opening marks, word and closing marks, if the word may be corrected."""
    if not (match := CHUNK.fullmatch(chunk)) or len(word := match[2]) > _LONGEST:
        return None
    plain = word[1:] == word[1:].lower() or word.isupper()  # unlike McDonald or iPhone
    return (match[1], word, match[3]) if plain else None


def _recased(word: str, typed: str) -> str:
    word = word.replace("'", "’") if "’" in typed else word
    if typed.isupper() and len(typed) > 1:
        return word.upper()
    return word.capitalize() if typed[0].isupper() else word
