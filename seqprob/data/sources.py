"""Whatever a user gives as a corpus, read whole or in blocks."""

import io
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import Any, cast

from seqprob.data import object_parts
from seqprob.data.blocks import BLOCK_SIZE, Part, PendingBlock, Texts, as_lines, gather_parts
from seqprob.data.corpus import Corpus
from seqprob.data.file_parts import Reading, file_parts
from seqprob.data.file_parts import TagRequest as TagRequest
from seqprob.data.rows import batch_parts
from seqprob.data.tables import Table, is_table, table_parts
from seqprob.data.text_files import TextFiles
from seqprob.data.tokenizer import Tokenizer
from seqprob.runtime.checks import check_integer
from seqprob.runtime.files import PathLike, is_terminal
from seqprob.runtime.progress import progress
from seqprob.runtime.threads import parallel_stream

Sentences = str | Corpus | Iterable[Any]
"""Strings, token lists, id lists or lists of `(word, tag)`. A bare string is one sentence."""

CorpusSource = PathLike | TextFiles | Table | Corpus | Iterable[Any]
"""A path, `TextFiles`, a `Corpus`, a table or dataset, or an iterable of sentences or `Path`s."""


def text_blocks(
    source: PathLike | TextFiles,
    encoding: str = "utf-8",
    *,
    block_size: int | None = None,
    allow_conllu: bool = False,
) -> Iterator[str]:
    """Text in blocks of whole lines, blank ones too. A table gives the lines of its rows."""
    files = source if isinstance(source, TextFiles) else TextFiles(source, encoding)
    how = Reading(_checked(block_size), allow_conllu=allow_conllu)
    parts = chain.from_iterable(file_parts(path, files, how) for path in files.files)
    for run in gather_parts(parts, 0 if any(map(is_terminal, files.files)) else how.size):
        documents = [text for part in cast(list[Texts], run) for text in part.load()]
        if text := "".join(as_lines(documents)):
            yield text


def pending_blocks(
    source: CorpusSource,
    tokenizer: Tokenizer,
    encoding: str = "utf-8",
    tags: TagRequest | None = None,
    *,
    block_size: int | None = None,
    cut_lines: bool = False,
) -> Iterator[PendingBlock]:
    """The blocks of `corpus_blocks`, not yet tokenised. Every process finds the same ones.

    With `cut_lines`, a very long line of a plain-text file comes in several blocks, all but the
    last being `unfinished`. Subwords are never cut so.
    """
    how = Reading(_checked(block_size), tokenizer, tags, cut_lines and not tokenizer.definition)
    source, empty = _resolved(source, encoding), True
    for parts in gather_parts(_parts(source, tokenizer, how), how.size):
        empty = False
        yield PendingBlock(parts, tokenizer)
    if empty:
        raise _emptiness(source)


def corpus_blocks(
    source: CorpusSource,
    tokenizer: Tokenizer,
    encoding: str = "utf-8",
    tags: TagRequest | None = None,
    *,
    block_size: int | None = None,
) -> Iterator[Corpus]:
    """A corpus in pieces of bounded size, without blank sentences. An empty one is an error.

    Args:
        source: The corpus.
        tokenizer: How to cut text.
        encoding: Of files, unless they come as `TextFiles`.
        tags: Read files as tagged text.
        block_size: About how many bytes of text make a block; 8 MiB by default.
    """
    source = _resolved(source, encoding)
    if isinstance(source, Corpus) and block_size is None and source.token_count:
        yield source.without_blanks()
        return
    pending = pending_blocks(source, tokenizer, encoding, tags, block_size=block_size)
    block = None
    for block in read_blocks(pending):
        yield block
    if block is None:
        raise _emptiness(source)


def read_blocks(pending: Iterable[PendingBlock]) -> Iterator[Corpus]:
    """Tokenise blocks on all threads, and leave out those without words."""
    opens = True
    for block in parallel_stream(PendingBlock.read, pending):
        opens |= not block.continues
        if block.token_count:
            yield replace(block, continues=not opens)
            opens = False


def as_corpus(
    source: CorpusSource,
    tokenizer: Tokenizer,
    encoding: str = "utf-8",
    tags: TagRequest | None = None,
) -> Corpus:
    """The whole of a corpus, without blank sentences. An empty one is an error."""
    blocks = []
    with progress("Reading") as advance:
        for block in corpus_blocks(source, tokenizer, encoding, tags):
            blocks.append(block)
            advance(1)
    return Corpus.concatenate(blocks)


def _checked(block_size: int | None) -> int:
    size = BLOCK_SIZE if block_size is None else block_size
    check_integer("block_size", size, 1)
    return size


def _emptiness(source: CorpusSource) -> ValueError:
    name = source.name if isinstance(source, TextFiles) else "the corpus"
    return ValueError(f"{name} is empty: it holds no words")


def _resolved(source: Any, encoding: str) -> CorpusSource:
    """The same corpus, with files as `TextFiles` and tables as `Table`."""
    if isinstance(source, TextFiles | Table | Corpus | io.TextIOBase):
        return source
    if isinstance(source, str | os.PathLike):
        return TextFiles(source, encoding)
    if isinstance(source, Mapping):  # iterating would give its keys
        keys = ", ".join(repr(key)[:40] for key in islice(source, 5))
        raise ValueError(f"a corpus cannot be a {type(source).__name__}; choose one of its {keys}")
    if is_table(source):
        return Table(source)
    if not isinstance(source, Iterable):
        raise ValueError(f"a corpus is a path, a Corpus or sentences, not {type(source).__name__}")
    rest = iter(source)
    first = list(islice(rest, 1))
    items = chain(first, rest)
    return TextFiles(items, encoding) if first and isinstance(first[0], os.PathLike) else items


def _parts(source: Any, tokenizer: Tokenizer, how: Reading) -> Iterable[Part]:
    if isinstance(source, TextFiles):
        return _all_file_parts(source, how)
    if isinstance(source, Table):
        return table_parts(source, how.size)
    if isinstance(source, Corpus):
        return object_parts.sliced_parts(source, how.size)
    if isinstance(source, io.TextIOBase):
        return object_parts.open_file_parts(source, how)  # type: ignore[arg-type]
    first = list(islice(source, 1))
    items = chain(first, source)
    if first and isinstance(first[0], Mapping):
        return batch_parts(object_parts.batches(items), None, "the corpus", how.size)
    return object_parts.sentence_parts(items, tokenizer, how.size)


def _all_file_parts(source: TextFiles, how: Reading) -> Iterator[Part]:
    empty = []
    for path in source.files:
        part = None
        for part in file_parts(path, source, how):
            yield part
        if part is None:
            empty.append(path)
    if 0 < len(empty) < len(source.files):
        others = f", as are {len(empty) - 1:,} more files" * (len(empty) > 1)
        warnings.warn(f"{empty[0]} is empty{others}", stacklevel=2)
