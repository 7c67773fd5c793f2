"""`seqprob score`."""

import sys
from collections.abc import Iterator
from itertools import repeat

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import parser as options
from seqprob.data.encoding import encode_lines
from seqprob.data.sources import text_blocks
from seqprob.runtime.terminal import printable


def add_arguments(parser: options.Parser) -> None:
    options.add_model(parser)
    parser.add_argument("file", nargs="?", default="-", help="One sentence a line; - is stdin.")
    parser.add_flag("--per_token", "Print a table with a row for each token.")
    parser.add_flag("--no_bos", "A line need not start a sentence.")
    parser.add_flag("--no_eos", "Leave out the probability that the sentence ends there.")


def run(args: Namespace) -> None:
    model = options.load_model(args, args.model)
    options.require_language_model(model, args.model)
    done = 0
    for block in text_blocks(args.file, args.encoding):
        corpus = encode_lines(block, model.vocabulary.tokenizer)
        if args.per_token:
            lines = _token_rows(model, corpus, not args.no_bos, not args.no_eos, done)
        else:
            lines = _sentence_rows(model, corpus, not args.no_bos, not args.no_eos)
        sys.stdout.write("".join(lines))
        sys.stdout.flush()
        done += len(corpus)
    if not done and args.file != "-":
        raise ValueError(f"{args.file} is empty")


def _sentence_rows(model: sp.BaseLM, corpus: sp.Corpus, bos: bool, eos: bool) -> Iterator[str]:
    """A blank line stays blank, so that the output aligns with the input."""
    scores, lengths = model.score(corpus, bos, eos).tolist(), corpus.packed.lengths.tolist()
    return (f"{score:.6f}\n" if n else "\n" for score, n in zip(scores, lengths, strict=True))


def _token_rows(
    model: sp.BaseLM, corpus: sp.Corpus, bos: bool, eos: bool, done: int
) -> Iterator[str]:
    if not done:
        yield "line\ttoken\tlog_prob\torder\tunknown\n"
    for number, scores in enumerate(model.score_tokens(corpus, bos, eos), done + 1):
        if len(scores.tokens) > eos:
            orders = repeat("") if scores.orders is None else scores.orders.tolist()
            columns = scores.log_probs.tolist(), orders, scores.unknown.tolist()
            tokens = map(printable, scores.tokens)
            yield from map(f"{number}\t{{}}\t{{:.6f}}\t{{}}\t{{:d}}\n".format, tokens, *columns)
