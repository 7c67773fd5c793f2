"""Between a model's tokens and text, whether the tokens are words, characters or subwords."""

import json
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import regex
import torch
from torch import Tensor

from seqprob.data import Packed, Vocabulary, subwords
from seqprob.data.tokenizer import SPACE
from seqprob.ops.segments import offsets_of, ranges, split_list

_ANCHOR = "a"
_BYTE_SPACES = str.maketrans("ĠĊĉč", "    ")  # how byte-level tokenizers spell white space
# In prose: before closing marks, after opening ones, and inside scripts that use no spaces.
_UNWRITTEN_SPACE = (
    r"(?<=[\w\p{Pe}\p{Pf}]) (?=[,.;:!?%…\p{Pe}\p{Pf}](?: |$))|(?<=[\p{Ps}\p{Pi}¿¡]) "
    r"|(?<=[\p{lb=ID}\p{lb=CJ}\p{lb=SA}。、，]) "
    r"(?=[\p{lb=ID}\p{lb=CJ}\p{lb=SA}\p{lb=NS}。、，！？])"
)


def token_text(vocabulary: Vocabulary) -> "TokenText":
    """The vocabulary's `TokenText`, whose tables are kept between calls."""
    return _cached(id(vocabulary), vocabulary)  # the id spares comparing equal word lists


@lru_cache(maxsize=4)
def _cached(_: int, vocabulary: Vocabulary) -> "TokenText":
    return TokenText(vocabulary)


def as_texts(name: str, texts: str | Sequence[str]) -> list[str]:
    """The items of an argument that takes a string or several."""
    several = isinstance(texts, Iterable) and not isinstance(texts, str)
    items: list[Any] = list(texts) if several else [texts]
    for item in items:
        if not isinstance(item, str):
            raise ValueError(f"{name} must be a string or a list of strings, not {item!r}")
    return items


def _close_up_quotes(text: str, start: int) -> str:
    """Straight quotation marks open and close in turn. Nothing before `start` changes."""
    inside, spaces = set[str](), set()
    for found in regex.finditer(r""""|(?<!\w)'|'(?!\w)""", text):
        mark, at = found[0], found.start()
        last = not regex.match(r" [^.,;:!?)]", text, pos=at + 1)
        if at >= start - 1:
            spaces.add(at - 1 if mark in inside or last else at + 1)
            if text[at + 1 : at + 2] == " " and last:  # before a stop
                spaces.add(at + 1)
        inside ^= {mark}
    return "".join(c for at, c in enumerate(text) if c != " " or at < start or at not in spaces)


class TokenText:
    """How one vocabulary's tokens make text.

    Attributes:
        whole_words: Every token is a word. Otherwise words are what lies between spaces.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, self.kind = vocabulary, vocabulary.tokenizer.kind
        self.whole_words = self.kind in ("whitespace", "prose")

    # Text to tokens

    def encode(self, texts: list[str], first: bool) -> Packed:
        """The ids of texts that are `first` in their sentences, or else follow a space."""
        if first or self.whole_words:
            return self.vocabulary.encode(texts)
        anchored = self.vocabulary.encode([f"{_ANCHOR} {text}" for text in texts])
        skipped = len(self.vocabulary.encode(_ANCHOR).ids)
        lengths = anchored.lengths - skipped
        ids = anchored.ids[ranges(anchored.offsets[:-1] + skipped, lengths)]
        return Packed(ids, offsets_of(lengths))

    def prompt_ids(self, prompts: list[str]) -> list[list[int]]:
        """To a character model, a space at the end of a prompt says that the word is over."""
        packed = self.vocabulary.encode(prompts)
        rows = split_list(packed.ids.tolist(), packed.offsets)
        if self.kind == "characters" and SPACE in self.vocabulary:
            for row, prompt in zip(rows, prompts, strict=True):
                row += [self.vocabulary[SPACE]] * (bool(row) and prompt[-1] in " \t")
        return rows

    # Tokens to text

    def join(self, prompt: str, continuations: Packed) -> list[str]:
        """The prompt as it was typed, followed by each continuation."""
        if self.kind == "subwords":
            return self._join_subwords(prompt.strip(), continuations)
        spelled = self.vocabulary.words if self.whole_words else self._characters
        tokens = list(map(spelled.__getitem__, continuations.ids.tolist()))
        rows = split_list(tokens, continuations.offsets)
        if not self.whole_words:
            return [(prompt.lstrip() + "".join(row)).rstrip(" ") for row in rows]
        opening = [prompt] if (prompt := prompt.strip(" \t\r\n")) else []
        texts = [" ".join(opening + row) for row in rows]
        if self.kind == "whitespace":
            return texts
        kept, spaces = max(len(prompt) - 1, 0), regex.compile(_UNWRITTEN_SPACE)
        texts = [text[:kept] + spaces.sub("", text[kept:]) for text in texts]
        return [_close_up_quotes(t, len(prompt)) if '"' in t or "'" in t else t for t in texts]

    @cached_property
    def _characters(self) -> list[str]:
        return [" " if word == SPACE else word for word in self.vocabulary.words]

    def _join_subwords(self, prompt: str, continuations: Packed) -> list[str]:
        (opening,), own = self.prompt_ids([prompt]), continuations.ids < self.tokenizer_size
        rows = split_list(continuations.ids[own].tolist(), offsets_of(own)[continuations.offsets])
        head, *texts = subwords.join(self._decodable, [opening, *(opening + r for r in rows)])
        return [(prompt + t[len(head) :] if t.startswith(head) else t).strip() for t in texts]

    @cached_property
    def tokenizer_size(self) -> int:
        """How many ids a subword tokenizer has. The vocabulary may add special ones after."""
        return max(subwords.encoder(self.vocabulary.tokenizer.definition).get_vocab().values()) + 1

    @cached_property
    def marker_ids(self) -> list[int]:
        """The special ids, with a subword tokenizer's padding and other control tokens."""
        added = self._settings.get("added_tokens") or []
        controls = (token["id"] for token in added if token["special"])
        return sorted({*self.vocabulary.special_ids, *controls})

    @cached_property
    def _settings(self) -> dict[str, Any]:
        return json.loads(self.vocabulary.tokenizer.definition or "{}")

    @cached_property
    def _scheme(self) -> tuple[dict[str, Any] | None, Callable[[str], str]]:
        """The decoder that undoes a subword tokenizer, and how a token's marks become spaces."""
        model = self._settings["model"]
        steps = json.dumps(
            [self._settings.get(step) for step in ("normalizer", "pre_tokenizer", "decoder")]
        )
        if suffix := model.get("end_of_word_suffix"):
            return {"type": "BPEDecoder", "suffix": suffix}, lambda t: t.replace(suffix, " ")
        if '"ByteLevel"' in steps:
            flags = dict.fromkeys(("add_prefix_space", "trim_offsets", "use_regex"), True)
            return {"type": "ByteLevel", **flags}, lambda t: t.translate(_BYTE_SPACES)
        if prefix := model.get("continuing_subword_prefix"):
            decoder = {"type": "WordPiece", "prefix": prefix, "cleanup": False}
            return decoder, lambda t: t[len(prefix) :] if t.startswith(prefix) else f" {t}"
        if json.dumps("▁") in steps:
            decoder = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}
            return decoder, lambda t: " " if t == "<0x0A>" else t.replace("▁", " ")
        if model["type"] != "WordLevel" and any(" " in word for word in self.vocabulary):
            return {"type": "Fuse"}, str
        return None, " {}".format  # nothing marks where a word goes on

    @cached_property
    def _decodable(self) -> str:
        """The tokenizer's definition with a decoder, which home-made ones often lack."""
        decoder = self._settings.get("decoder") or self._scheme[0]
        return json.dumps(self._settings | {"decoder": decoder})

    # Finding tokens by their spelling

    @cached_property
    def pieces(self) -> list[str]:
        """Each token's spelling, with a space where it opens or closes a word; a marker's is ''."""
        if self.kind == "subwords":
            pieces = list(map(self._scheme[1], self.vocabulary.words))
        else:
            pieces = list(self.vocabulary.words if self.whole_words else self._characters)
        for id_ in self.marker_ids:
            pieces[id_] = ""
        return pieces

    @cached_property
    def opens(self) -> Tensor:
        """`[V]`: whether a token comes after a space."""
        return torch.tensor([piece.startswith(" ") for piece in self.pieces])

    @cached_property
    def closes(self) -> Tensor:
        """`[V]`: whether a token has a word's last letters, and the space after them."""
        return torch.tensor([piece.endswith(" ") and not piece.isspace() for piece in self.pieces])

    def starting_with(self, prefix: str, whole: bool = False) -> Tensor:
        """The ids of the pieces that start with `prefix`, or with `whole` that equal it."""
        pieces, ids = self._sorted
        beyond = prefix + chr(0 if whole else sys.maxunicode)
        return ids[bisect_left(pieces, prefix or "\0") : bisect_left(pieces, beyond)]

    @cached_property
    def _sorted(self) -> tuple[list[str], Tensor]:
        ids = sorted(range(len(self.pieces)), key=self.pieces.__getitem__)
        return list(map(self.pieces.__getitem__, ids)), torch.tensor(ids)
