"""One file in parts of bounded size, whichever kind it is."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import dropwhile, repeat
from typing import Any, NamedTuple

from seqprob.data.blocks import Parsed, Part, Texts
from seqprob.data.corpus import Corpus
from seqprob.data.encoding import encode_lines, encode_sentences
from seqprob.data.file_kinds import CONLLU, JSON_LINES, TABLE, check_plain_text, kind_of, peek
from seqprob.data.rows import json_parts
from seqprob.data.tables import table_file_parts
from seqprob.data.text_files import TextFiles
from seqprob.data.tokenizer import SPACE, Tokenizer, is_blank
from seqprob.runtime.files import display_name
from seqprob.runtime.text_lines import read_lines

_log = logging.getLogger(__name__)


class TagRequest(NamedTuple):
    """Where to look for a file's tags. See `seqprob.data.tagged.choose_layout`."""

    tags: str | int = "auto"
    usual: str | int | None = None


@dataclass(frozen=True)
class Reading:
    """How a source is to be read. See `seqprob.data.pending_blocks`.

    Attributes:
        tokenizer: None if the text is wanted line for line, and not as a corpus.
    """

    size: int
    tokenizer: Tokenizer | None = None
    tags: TagRequest | None = None
    cut_lines: bool = False
    allow_conllu: bool = False


def file_parts(path: str, source: TextFiles, how: Reading) -> Iterator[Part]:
    """One of the files of `source`."""
    named = kind_of(path)
    if how.tokenizer is not None and (how.tags is not None or named == CONLLU):
        return _tagged_parts(path, source.encoding, how, how.tokenizer)
    if named == TABLE:
        return table_file_parts(path, source.column, how.size)
    allowed = (None, CONLLU) if how.allow_conllu else (None,)
    if named not in (JSON_LINES, *allowed):
        check_plain_text(path)
    may_be_json = named == JSON_LINES or source.column is not None
    lines = read_lines(path, source.encoding, how.size, cut_lines=how.cut_lines and not may_be_json)
    start, blocks = peek(path, lines)
    kind = named or kind_of(path, start)
    if kind == JSON_LINES and may_be_json:
        return json_parts(blocks, source.column, display_name(path))
    if kind not in allowed:
        check_plain_text(path, start, for_corpus=kind != CONLLU or how.tokenizer is not None)
    return document_parts(blocks, how)


def document_parts(blocks: Iterable[str], how: Reading) -> Iterator[Part]:
    """One document, given as `read_lines` gives it."""
    kind = how.tokenizer and how.tokenizer.kind
    runs: Iterable[tuple[str, str | None]] = zip(blocks, repeat(None))
    if how.cut_lines:
        from seqprob.data.long_lines import cut_long_lines

        runs = cut_long_lines(blocks, characters=kind == "characters")
    if kind == "prose":
        from seqprob.data.prose import whole_sentences

        runs = zip(whole_sentences(text + "\n" * bool(gap) for text, gap in runs), repeat(None))
    if kind:  # so that a part never continues a document that has no words yet
        runs = dropwhile(lambda run: is_blank(run[0]), runs)
    for number, (text, gap) in enumerate(runs):
        facts = len(text) * (1 if text.isascii() else 2), number > 0, gap is not None
        if gap and kind == "characters":
            yield Parsed(partial(_characters_and_gap, text, how.tokenizer), *facts)
        else:
            yield Texts([text].copy, *facts)


def _characters_and_gap(text: str, tokenizer: Any) -> Corpus:
    corpus = encode_lines(f"{tokenizer.spaced(text)} {SPACE}\n", Tokenizer())
    return replace(corpus, tokenizer=tokenizer)


def _tagged_parts(path: str, encoding: str, how: Reading, tokenizer: Tokenizer) -> Iterator[Parsed]:
    from seqprob.data.tagged import tagged_parts

    if kind_of(path) != CONLLU:
        check_plain_text(path)
    start, blocks = peek(path, read_lines(path, encoding, how.size))
    if how.tags is not None:
        return tagged_parts(path, start, blocks, *how.tags)
    _log.info("%s is %s: reading its words", display_name(path), CONLLU)
    parts = tagged_parts(path, start, blocks, None)
    if tokenizer.kind == "whitespace":
        return parts
    return (part._replace(load=partial(_cut_again, part.load, tokenizer)) for part in parts)


def _cut_again(load: Any, tokenizer: Tokenizer) -> Corpus:
    words = load()
    corpus = encode_sentences(map(" ".join, words), tokenizer)
    return replace(corpus, document_offsets=words.document_offsets)
