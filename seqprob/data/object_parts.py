"""A corpus that is a Python object, in parts of bounded size."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from operator import length_hint
from typing import IO, Any

import torch

from seqprob.data.blocks import Parsed, Part
from seqprob.data.corpus import Corpus
from seqprob.data.encoding import encode_lines, encode_sentences
from seqprob.data.file_kinds import check_plain_text, peek
from seqprob.data.file_parts import Reading, document_parts
from seqprob.data.rows import ROW_BYTES
from seqprob.data.tokenizer import Tokenizer
from seqprob.runtime.threads import weighted_ranges

_TOKEN_BYTES = 6  # of a word and its space


def batches(items: Iterable[Any]) -> Iterator[list[Any]]:
    """So few at a time that whole texts fit in memory, and so many that short ones are quick."""
    rest = iter(items)
    return iter(lambda: list(islice(rest, 128)), [])


def sentence_parts(sentences: Iterable[Any], tokenizer: Tokenizer, size: int) -> Iterator[Parsed]:
    """Strings, token lists or tagged lists, which make one document."""
    run: list[Any] = []
    held, continues = 0, False
    for batch in batches(sentences):
        if not run and not continues:
            _refuse_file_names(batch)
        run += batch
        unit = 1 if isinstance(batch[0], str) else _TOKEN_BYTES
        held += unit * sum(map(length_hint, batch)) + ROW_BYTES * len(batch)
        if 2 * held >= size:
            yield Parsed(partial(_encode, run, tokenizer), held, continues)
            run, held, continues = [], 0, True
    if run:
        yield Parsed(partial(_encode, run, tokenizer), held, continues)


def _refuse_file_names(items: list[Any]) -> None:
    """Strings in a list are sentences, and nobody means to train on the names of their files."""
    if all(isinstance(s, str) and ("." in s or os.sep in s) and os.path.isfile(s) for s in items):
        raise ValueError(f"{items[0]!r} names a file; give files as Path objects, or in TextFiles")


def _encode(items: list[Any], tokenizer: Tokenizer) -> Corpus:
    """Under `prose`, each string is a text of its own and may hold many sentences."""
    if tokenizer.kind == "prose" and all(isinstance(item, str) for item in items):
        from seqprob.data.prose import cut_sentences

        return encode_lines(cut_sentences("\n\n".join(items)), tokenizer)
    return encode_sentences(items, tokenizer)


def open_file_parts(file: IO[str], how: Reading) -> Iterator[Part]:
    chunks = iter(lambda: "".join(file.readlines(how.size)), "")
    lines = (chunk.removeprefix("\ufeff").removesuffix("\n") + "\n" for chunk in chunks)
    name = name if isinstance(name := getattr(file, "name", None), str) else "the open file"
    start, blocks = peek(name, lines)
    check_plain_text(name, start)
    return document_parts(blocks, how)


def sliced_parts(corpus: Corpus, size: int) -> Iterator[Parsed]:
    """A corpus that is already in memory."""
    offsets, openings = corpus.packed.event_offsets.numpy(), corpus.document_offsets
    for begin, end in weighted_ranges(offsets, max(size // _TOKEN_BYTES, 1)):
        opens = bool(openings[torch.searchsorted(openings, begin)] == begin)
        weight = _TOKEN_BYTES * int(offsets[end] - offsets[begin])
        continues = not opens if begin else corpus.continues
        yield Parsed(partial(_slice, corpus, begin, end), weight, continues)


def _slice(corpus: Corpus, begin: int, end: int) -> Corpus:
    """With only its own words, since whoever takes a block works on each of them."""
    part = corpus[begin:end]
    used = part.word_counts() > 0
    ids = (used.cumsum(0, dtype=torch.int32) - 1)[part.ids]
    words = list(map(part.words.__getitem__, used.nonzero()[:, 0].tolist()))
    return replace(part, packed=replace(part.packed, ids=ids), words=words)
