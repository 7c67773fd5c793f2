"""Whatever a user gives as a corpus, read whole or in blocks."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from seqprob.data.corpus import Corpus
from seqprob.data.encoding import encode_lines, encode_sentences
from seqprob.data.file_kinds import check_plain_text
from seqprob.data.tokenizer import Tokenizer
from seqprob.runtime.files import PathLike, display_name, read_lines
from seqprob.runtime.progress import progress
from seqprob.runtime.threads import parallel_stream

Sentences = str | Corpus | Iterable[Any]
"""Strings, token lists, id lists or lists of `(word, tag)`. A bare string is one sentence."""

CorpusSource = PathLike | Corpus | Iterable[Any]
"""A path, a list of `Path` objects, a `Corpus`, or an iterable of sentences."""

_BLOCK_SENTENCES = 1 << 16


def text_blocks(path: PathLike, encoding: str) -> Iterator[str]:
    """A plain-text file in blocks of whole lines."""
    check_plain_text(path)
    blocks = read_lines(path, encoding)
    for first in islice(blocks, 1):
        check_plain_text(path, first)
        yield first
    yield from blocks


def corpus_blocks(
    source: CorpusSource, tokenizer: Tokenizer, encoding: str = "utf-8"
) -> Iterator[Corpus]:
    """A corpus in pieces of bounded size, without blank sentences. An empty one is an error."""
    name = "the corpus"
    blocks: Iterable[Corpus]
    if isinstance(source, Corpus):
        blocks = [source]
    elif isinstance(source, str | os.PathLike):
        name = display_name(source)
        blocks = _text_corpora(text_blocks(source, encoding), tokenizer)
    elif isinstance(source, io.TextIOBase):
        chunks = iter(lambda: "".join(source.readlines(1 << 23)), "")
        lines = (chunk.removeprefix("\ufeff").removesuffix("\n") + "\n" for chunk in chunks)
        blocks = _text_corpora(lines, tokenizer)
    elif _are_paths(source):
        blocks = chain.from_iterable(corpus_blocks(path, tokenizer, encoding) for path in source)
    elif isinstance(source, Iterable):
        items = iter(source)
        batches = iter(lambda: list(islice(items, _BLOCK_SENTENCES)), [])
        blocks = parallel_stream(lambda batch: _encode_batch(batch, tokenizer), batches)
    else:
        raise ValueError(f"a corpus is a path, a Corpus or sentences, not {type(source).__name__}")
    empty = True
    for block in blocks:
        if block.token_count:
            empty = False
            yield block.without_blanks()
    if empty:
        raise ValueError(f"{name} is empty: it holds no words")


def as_corpus(source: CorpusSource, tokenizer: Tokenizer, encoding: str = "utf-8") -> Corpus:
    """The whole of a corpus, without blank sentences. An empty one is an error."""
    if _are_paths(source):
        return read_corpus(source, tokenizer, encoding)  # type: ignore[arg-type]
    blocks = []
    with progress("Reading") as advance:
        for block in corpus_blocks(source, tokenizer, encoding):
            blocks.append(block)
            advance(1)
    corpus = Corpus.concatenate(blocks)
    return corpus if isinstance(source, Corpus) else corpus.as_one_document()


def read_corpus(
    paths: PathLike | Sequence[PathLike], tokenizer: Tokenizer, encoding: str
) -> Corpus:
    files = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not files:
        raise ValueError("no files were given")
    return Corpus.concatenate([as_corpus(path, tokenizer, encoding) for path in files])


def _are_paths(source: object) -> bool:
    return isinstance(source, list | tuple) and bool(source) and isinstance(source[0], os.PathLike)


def _text_corpora(blocks: Iterable[str], tokenizer: Tokenizer) -> Iterator[Corpus]:
    if tokenizer.kind == "prose":
        blocks = _prose_sentences(blocks)
    return parallel_stream(lambda lines: encode_lines(lines, tokenizer), blocks)


def _prose_sentences(blocks: Iterable[str]) -> Iterator[str]:
    from seqprob.data import prose

    unfinished = ""
    for block in blocks:
        text = unfinished + block
        end = prose.last_paragraph_start(text)
        yield prose.cut_sentences(text[:end])
        unfinished = text[end:]
    yield prose.cut_sentences(unfinished)


def _encode_batch(items: list[Any], tokenizer: Tokenizer) -> Corpus:
    """Under `prose`, each string is a text of its own and may hold many sentences."""
    if tokenizer.kind == "prose" and all(isinstance(item, str) for item in items):
        return encode_lines("".join(_prose_sentences(["\n\n".join(items)])), tokenizer)
    return encode_sentences(items, tokenizer)
