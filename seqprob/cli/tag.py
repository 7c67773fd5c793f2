"""`seqprob tag`."""

import json
import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import options
from seqprob.cli.lines import add_input, require_some
from seqprob.cli.parser import Parser
from seqprob.contracts.tagger import MAX_NBEST
from seqprob.data import tagged, text_blocks
from seqprob.data.blocks import Part, Texts, as_lines
from seqprob.data.encoding import encode_lines
from seqprob.data.file_kinds import is_conllu, kind_of
from seqprob.data.file_parts import Reading, file_parts
from seqprob.data.tagged.layout import Layout, Lines
from seqprob.runtime import ranks
from seqprob.runtime.checks import check_integer
from seqprob.runtime.terminal import printable

Task = Callable[[], str]
"""Parses and tags one block. Every rank finds all the blocks, and runs its share of the tasks."""

_BLOCK_BYTES = 1 << 20
_INPUTS = ("lines", "prose", "conllu", "columns")
_FORMATS = ("word/TAG", "word_TAG", "conllu", "columns", "json")


def add_arguments(parser: Parser) -> None:
    options.add_model(parser)
    add_input(parser)
    parser.add_argument(
        "--input",
        choices=_INPUTS,
        help="Tokenised lines, raw prose, CoNLL-U, or a word a line. All but prose are recognised.",
    )
    parser.add_argument(
        "--format", choices=_FORMATS, help="By default word/TAG, or the input with tags written in."
    )
    parser.add_argument("--tags", help="The CoNLL-U column to fill; by default as in training.")
    parser.add_flag("--confidence", "Add each tag's probability, in JSON Lines.")
    parser.add_argument("--nbest", type=int, help="Add this many best sequences, in JSON Lines.")
    parser.add_argument(
        "--alternatives",
        type=float,
        help="Add each word's tags that have this share of the best one's probability, in JSON.",
    )


def run(args: Namespace) -> None:
    if args.confidence or args.nbest is not None or args.alternatives is not None:
        if args.format not in (None, "json"):
            raise ValueError("--confidence, --nbest and --alternatives need --format json")
        args.format = "json"
    if args.nbest is not None:
        check_integer("--nbest", args.nbest, 1, MAX_NBEST)
    tagger = options.load_model(args, args.model)
    if not isinstance(tagger, sp.Tagger):
        raise ValueError(f"{args.model} is no tagger; make one with `seqprob fit tagger`")
    source = options.text_source(args, args.files)
    tasks = require_some(_tasks(tagger, source, args), source)
    for text in ranks.map_in_order(operator.call, tasks):
        # Files and pipes get the words as they are, and a terminal nothing that it would act on.
        sys.stdout.write(printable(text, keep="\t\n") if sys.stdout.isatty() else text)
        sys.stdout.flush()


def _tasks(tagger: sp.Tagger, source: sp.TextFiles, args: Namespace) -> Iterator[Task]:
    for number, path in enumerate(source.files, 1):
        yield from _file_tasks(tagger, path, source, args, last=number == len(source.files))


def _file_tasks(
    tagger: sp.Tagger, path: str, source: sp.TextFiles, args: Namespace, last: bool
) -> Iterator[Task]:
    size = _BLOCK_BYTES // (args.nbest or 1)  # as the output is that many times longer
    if args.input == "prose":
        for part in file_parts(path, source, Reading(size, sp.Tokenizer("prose"))):
            yield partial(_tag_prose, tagger, part, args)
        return
    file = sp.TextFiles([path], source.encoding, source.column)
    blocks = text_blocks(file, block_size=size, allow_conllu=args.input != "lines")
    if not (start := next(blocks, "")):
        return
    texts, kind = chain([start], blocks), args.input or _input_kind(path, start, source)
    if kind == "lines":
        yield from (partial(_tag_lines, tagger, text, args) for text in texts)
        return
    tags = -1 if kind == "columns" else _conllu_column(tagger, args)
    layout = tagged.choose_layout(path, start, tags)
    in_place, ended = args.format in (None, kind), True
    for lines in tagged.sentence_runs(path, texts, layout):
        ended = lines.text.endswith(b"\n\n")
        yield partial(_tag_in_place if in_place else _tag_words_of, tagger, layout, lines, args)
    if in_place and not ended and not last:  # or its last sentence would run into the next file
        yield lambda: "\n"


def _input_kind(path: str, start: str, source: sp.TextFiles) -> str:
    if is_conllu(path, start):
        return "conllu"
    has_rows = kind_of(path) is not None or source.column is not None
    # A few sentences may be of one length by chance.
    return "columns" if not has_rows and tagged.looks_like_columns(start, least=12) else "lines"


def _tag_lines(tagger: sp.Tagger, text: str, args: Namespace) -> str:
    corpus = encode_lines(text, tagger.vocabulary.tokenizer, keep_markers=True)
    return _written(tagger, corpus, args)


def _tag_prose(tagger: sp.Tagger, part: Part, args: Namespace) -> str:
    if not isinstance(part, Texts):
        raise ValueError("a CoNLL-U file is already cut into words; leave out --input prose")
    return _written(tagger, tagger.cut_prose("\n\n".join(as_lines(part.load()))), args)


def _tag_words_of(tagger: sp.Tagger, layout: Layout, lines: Lines, args: Namespace) -> str:
    return _written(tagger, layout.parse(lines).corpus(), args)


def _tag_in_place(tagger: sp.Tagger, layout: Layout, lines: Lines, args: Namespace) -> str:
    block = layout.parse(lines)
    best = tagger.tag_corpus(block.corpus()).packed.require_tags()
    return layout.retag(block, best.numpy(), list(tagger.tag_names))


def _conllu_column(tagger: sp.Tagger, args: Namespace) -> str:
    column = args.tags or (tagger.tag_place if tagger.tag_place in tagged.COLUMNS else "upos")
    if column not in tagged.COLUMNS:
        raise ValueError(f"--tags must be one of {', '.join(tagged.COLUMNS)}, not {column!r}")
    return str(column)


def _written(tagger: sp.Tagger, corpus: sp.Corpus, args: Namespace) -> str:
    if args.format == "json":
        return _json_lines(tagger, corpus, args)
    places: dict[str, tagged.Tags] = {"conllu": _conllu_column(tagger, args), "columns": -1}
    name = args.format or "word/TAG"
    return tagged.named_layout(places.get(name, name)).write(tagger.tag_corpus(corpus))


def _json_lines(tagger: sp.Tagger, corpus: sp.Corpus, args: Namespace) -> str:
    fields: dict[str, Any] = {"words": corpus, "tags": tagger.tag(corpus)}
    if args.confidence:
        fields["confidence"] = tagger.confidences(corpus)
    if args.alternatives is not None:
        fields["alternatives"] = tagger.alternatives(corpus, args.alternatives)
    if args.nbest is not None:
        ranked = tagger.nbest(corpus, args.nbest)
        fields["nbest"] = [[scored._asdict() for scored in own] for own in ranked]
    rows = (dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True))
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
