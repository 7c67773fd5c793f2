"""How text is cut into tokens, and how their spelling is normalised."""

import os
import re
import unicodedata
from dataclasses import dataclass, field
from typing import Any, Self

from seqprob.data import subwords
from seqprob.runtime.files import inner_extension
from seqprob.runtime.text_lines import read_lines

SPACE = "<space>"
"""The token for the gap between words, in character models."""

_KINDS = ("whitespace", "prose", "characters")
_MOST_MARKS = 1000
_FIELD = re.compile(r"[^ \t\r\n]+")
_GAP = re.compile(r"[ \t\r]+")
_EDGE_GAP = re.compile(r"^ | $", re.MULTILINE)

TokenizerSource = Any
"""A `Tokenizer`, the name of a kind, a Hugging Face tokenizer, or the path of its JSON file."""


@dataclass(frozen=True)
class Tokenizer:
    """The settings that turn text into tokens. A model saves them with its vocabulary.

    Args:
        kind: `whitespace` splits on ASCII spaces and tabs. `prose` cuts raw text in any script.
            `characters` makes a token of each. `subwords` runs `definition`.
        lowercase: Lower-case every token.
        nfc: Compose accents, so that the two spellings of `é` are one word.
        definition: The JSON of a Hugging Face tokenizer. `Tokenizer.of` fills it in.
    """

    kind: str = "whitespace"
    lowercase: bool = False
    nfc: bool = True
    definition: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.kind not in (("subwords",) if self.definition else _KINDS):
            raise ValueError(
                f"unknown tokenizer {self.kind!r}; choose {', '.join(_KINDS)}, "
                "or a Hugging Face tokenizer.json"
            )
        if self.definition and (self.lowercase or self.nfc):
            raise ValueError("a subword tokenizer does its own lower-casing and normalising")

    @classmethod
    def of(cls, source: TokenizerSource) -> Self:
        """The tokenizer that a `tokenizer=` argument stands for."""
        if isinstance(source, cls):
            return source
        if source is None:
            return cls()
        if not isinstance(source, str | os.PathLike):
            definition = subwords.definition_of(source)
        elif inner_extension(source) == ".json":
            definition = "".join(read_lines(source))
        else:
            definition = None
        return cls("subwords", nfc=False, definition=definition) if definition else cls(source)

    def cuts_like(self, other: "Tokenizer") -> bool:
        return (self.kind, self.definition) == (other.kind, other.definition)

    def spaced(self, lines: str) -> str:
        """The same lines, with their tokens set apart by ASCII white space. Not for subwords."""
        if self.kind == "prose":
            from seqprob.data import prose

            return prose.cut_words(lines)
        if self.kind == "characters":
            lines = _composed(lines) if self.nfc else lines
            # A tab stands for each gap while spaces go between the characters.
            gaps_marked = _EDGE_GAP.sub("", _GAP.sub(" ", lines)).replace(" ", "\t")
            return " ".join(gaps_marked).replace("\t", SPACE)
        return lines

    def split(self, sentence: str) -> list[str]:
        """One sentence's tokens, as spelled in it."""
        sentence = sentence.replace("\n", " ")
        if self.definition:
            ids = subwords.split(self.definition, [sentence.strip(" \t\r")])[0]
            return list(map(subwords.encoder(self.definition).id_to_token, ids))
        return split_fields(self.spaced(sentence))

    def normalize(self, words: list[str]) -> list[str]:
        """The vocabulary's spelling of each word: the same list, if none changes."""
        joined = "\n".join(words)
        if self._normalize(joined) == joined:
            return words
        return list(map(self._normalize, words))

    def _normalize(self, text: str) -> str:
        text = text.lower() if self.lowercase else text
        return _composed(text) if self.nfc else text


def _composed(text: str) -> str:
    """NFC, which takes quadratic time on a run of accents. Any long run covers a sampled place."""
    for start in range(0, 0 if text.isascii() else len(text) - _MOST_MARKS, _MOST_MARKS):
        if all(map(unicodedata.combining, text[start : start + _MOST_MARKS])):
            raise ValueError(
                f"the text has over {_MOST_MARKS:,} accents on one character, too many to compose; "
                "to keep them as they are, use --no-nfc (in Python, Tokenizer(nfc=False))"
            )
    return unicodedata.normalize("NFC", text)


def is_blank(text: str) -> bool:
    return _FIELD.search(text) is None


def split_fields(line: str) -> list[str]:
    """Split on ASCII white space only: a no-break space stays inside its token."""
    return _FIELD.findall(line)
