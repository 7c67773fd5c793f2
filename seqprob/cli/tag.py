"""`seqprob tag`."""

import json
import sys
from collections.abc import Iterator
from itertools import chain
from typing import Any

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import parser as options
from seqprob.data import tagged
from seqprob.data.encoding import encode_lines
from seqprob.data.file_kinds import check_plain_text, is_conllu
from seqprob.runtime.files import read_lines
from seqprob.runtime.terminal import printable

_BLOCK_BYTES = 1 << 20
_INPUTS = ("lines", "prose", "conllu", "columns")
_FORMATS = ("word/TAG", "word_TAG", "conllu", "columns", "json")


def add_arguments(parser: options.Parser) -> None:
    options.add_model(parser)
    parser.add_argument("file", nargs="?", default="-", help="The text to tag; - is stdin.")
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
    tagger = options.load_model(args, args.model)
    if not isinstance(tagger, sp.Tagger):
        raise ValueError(f"{args.model} is no tagger; make one with `seqprob fit tagger`")
    texts = read_lines(args.file, args.encoding, _BLOCK_BYTES)
    start = next(texts, "")
    if not start and args.file != "-":
        raise ValueError(f"{args.file} is empty")
    for text in _tagged_blocks(tagger, start, chain([start], texts), args):
        # Files and pipes get the words as they are, and a terminal nothing that it would act on.
        sys.stdout.write(printable(text, keep="\t\n") if sys.stdout.isatty() else text)
        sys.stdout.flush()


def _input_kind(path: str, start: str) -> str:
    if is_conllu(path, start):
        return "conllu"
    # A few sentences may be of one length by chance.
    return "columns" if tagged.looks_like_columns(start, least=12) else "lines"


def _tagged_blocks(tagger: Any, start: str, texts: Iterator[str], args: Namespace) -> Iterator[str]:
    kind = args.input or _input_kind(args.file, start)
    if kind in ("conllu", "columns"):
        tags = -1 if kind == "columns" else _conllu_column(tagger, args)
        layout = tagged.choose_layout(args.file, start, tags)
        for block in tagged.read_blocks(args.file, texts, layout):
            if args.format in (None, kind):
                best = tagger.best_tags(block.corpus()).numpy(force=True)
                yield layout.retag(block, best, list(tagger.tag_names))
            else:
                yield _written(tagger, block.corpus(), args)
        return
    check_plain_text(args.file, start)
    lines = (encode_lines(text, tagger.vocabulary.tokenizer, keep_markers=True) for text in texts)
    for corpus in tagger.prose_blocks(texts) if kind == "prose" else lines:
        yield _written(tagger, corpus, args)


def _conllu_column(tagger: sp.Tagger, args: Namespace) -> str:
    column = args.tags or (tagger.tag_place if tagger.tag_place in tagged.COLUMNS else "upos")
    if column not in tagged.COLUMNS:
        raise ValueError(f"--tags must be one of {', '.join(tagged.COLUMNS)}, not {column!r}")
    return str(column)


def _written(tagger: sp.Tagger, corpus: sp.Corpus, args: Namespace) -> str:
    if args.format != "json":
        place: dict[Any, Any] = {
            "conllu": _conllu_column(tagger, args),
            "columns": -1,
            None: "word/TAG",
        }
        layout = tagged.named_layout(place.get(args.format, args.format))
        return layout.write(tagger.tag_corpus(corpus))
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
