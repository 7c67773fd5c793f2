"""Whatever a user gives as a corpus, read whole or in blocks."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

import torch

from seqprob.data.corpus import Corpus
from seqprob.data.encoding import encode_lines, encode_sentences
from seqprob.data.file_kinds import check_plain_text, is_conllu
from seqprob.data.tokenizer import Tokenizer
from seqprob.ops.segments import offsets_of
from seqprob.runtime.files import PathLike, display_name, read_lines
from seqprob.runtime.progress import progress
from seqprob.runtime.threads import parallel_stream

Sentences = str | Corpus | Iterable[Any]
"""Strings, token lists, id lists or lists of `(word, tag)`. A bare string is one sentence."""

CorpusSource = PathLike | Corpus | Iterable[Any]
"""A path, a list of `Path` objects, a `Corpus`, or an iterable of sentences."""

_BLOCK_SENTENCES = 1 << 16
_LONG_PARAGRAPH = 1 << 18  # characters


class TagRequest(NamedTuple):
    """Where to look for a file's tags. See `seqprob.data.tagged.choose_layout`."""

    tags: str | int = "auto"
    usual: str | int | None = None


def text_blocks(path: PathLike, encoding: str) -> Iterator[str]:
    """A plain-text file in blocks of whole lines."""
    check_plain_text(path)
    blocks = read_lines(path, encoding)
    for first in islice(blocks, 1):
        check_plain_text(path, first)
        yield first
    yield from blocks


def _file_corpora(
    path: PathLike, tokenizer: Tokenizer, encoding: str, tags: TagRequest | None
) -> Iterator[Corpus]:
    if not is_conllu(path):
        check_plain_text(path)
    rest = read_lines(path, encoding)
    start = next(rest, "")
    texts = chain([start], rest)
    if tags is None and not is_conllu(path, start):
        check_plain_text(path, start)
        return _text_corpora(texts, tokenizer)
    from seqprob.data.tagged import tagged_corpora

    corpora = tagged_corpora(path, texts, *(tags or [None]))
    if tags is None and tokenizer.kind != "whitespace":  # the treebank's words are cut again
        return (encode_sentences(map(" ".join, corpus), tokenizer) for corpus in corpora)
    return corpora


def corpus_blocks(
    source: CorpusSource,
    tokenizer: Tokenizer,
    encoding: str = "utf-8",
    tags: TagRequest | None = None,
) -> Iterator[Corpus]:
    """A corpus in pieces of bounded size, without blank sentences. An empty one is an error.

    With `tags`, files are read as tagged text.
    """
    name = "the corpus"
    blocks: Iterable[Corpus]
    if isinstance(source, Corpus):
        blocks = [source]
    elif isinstance(source, str | os.PathLike):
        name = display_name(source)
        blocks = _file_corpora(source, tokenizer, encoding, tags)
    elif isinstance(source, io.TextIOBase):
        chunks = iter(lambda: "".join(source.readlines(1 << 23)), "")
        lines = (chunk.removeprefix("\ufeff").removesuffix("\n") + "\n" for chunk in chunks)
        blocks = _text_corpora(lines, tokenizer)
    elif _are_paths(source):
        blocks = chain.from_iterable(corpus_blocks(p, tokenizer, encoding, tags) for p in source)
    elif isinstance(source, Iterable):
        _refuse_file_names(source)
        items = iter(source)
        batches = iter(lambda: list(islice(items, _BLOCK_SENTENCES)), [])
        blocks = parallel_stream(lambda batch: _encode_batch(batch, tokenizer), batches)
    else:
        raise ValueError(f"a corpus is a path, a Corpus or sentences, not {type(source).__name__}")
    empty = True
    for block in blocks:
        if block.token_count:
            if not _are_paths(source):
                block = replace(block, continues=not empty)
            empty = False
            yield block.without_blanks()
    if empty:
        raise ValueError(f"{name} is empty: it holds no words")


def as_corpus(
    source: CorpusSource,
    tokenizer: Tokenizer,
    encoding: str = "utf-8",
    tags: TagRequest | None = None,
) -> Corpus:
    """The whole of a corpus, without blank sentences. An empty one is an error."""
    if _are_paths(source):
        return read_corpus(source, tokenizer, encoding, tags)  # type: ignore[arg-type]
    blocks = []
    with progress("Reading") as advance:
        for block in corpus_blocks(source, tokenizer, encoding, tags):
            blocks.append(block)
            advance(1)
    corpus = Corpus.concatenate(blocks)
    if isinstance(source, Corpus):
        return corpus
    # The edge of a block is not that of a document.
    edges = offsets_of(torch.tensor(list(map(len, blocks))))
    inner = [block.document_offsets[1:-1] + edges[i] for i, block in enumerate(blocks)]
    return replace(corpus, document_offsets=torch.cat([edges[[0, -1]], *inner]).unique())


def read_corpus(
    paths: PathLike | Sequence[PathLike],
    tokenizer: Tokenizer,
    encoding: str,
    tags: TagRequest | None = None,
) -> Corpus:
    files = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not files:
        raise ValueError("no files were given")
    return Corpus.concatenate([as_corpus(path, tokenizer, encoding, tags) for path in files])


def _are_paths(source: object) -> bool:
    return isinstance(source, list | tuple) and bool(source) and isinstance(source[0], os.PathLike)


def _refuse_file_names(source: object) -> None:
    """Strings in a list are sentences, and nobody means to train on the names of their files."""
    if isinstance(source, list | tuple) and source:
        names = (item if isinstance(item, str) and "." in item else "" for item in source)
        if all(map(os.path.isfile, names)):
            raise ValueError(f"{source[0]!r} names a file; give several files as Path objects")


def _text_corpora(blocks: Iterable[str], tokenizer: Tokenizer) -> Iterator[Corpus]:
    if tokenizer.kind == "prose":
        blocks = prose_sentences(blocks)
    return parallel_stream(lambda lines: encode_lines(lines, tokenizer), blocks)


def prose_sentences(blocks: Iterable[str]) -> Iterator[str]:
    """Raw text in blocks of whole lines, as blocks with one sentence a line."""
    from seqprob.data import prose

    unfinished = ""
    for block in blocks:
        text = unfinished + block
        end = prose.last_paragraph_start(text)
        yield prose.cut_sentences(text[:end])
        unfinished = text[end:]
        if len(unfinished) > _LONG_PARAGRAPH:  # hold back only its last sentence
            done, newline, last = prose.cut_sentences(unfinished)[:-1].rpartition("\n")
            yield done + newline
            unfinished = last + "\n"
    yield prose.cut_sentences(unfinished)


def _encode_batch(items: list[Any], tokenizer: Tokenizer) -> Corpus:
    """Under `prose`, each string is a text of its own and may hold many sentences."""
    if tokenizer.kind == "prose" and all(isinstance(item, str) for item in items):
        return encode_lines("".join(prose_sentences(["\n\n".join(items)])), tokenizer)
    return encode_sentences(items, tokenizer)
