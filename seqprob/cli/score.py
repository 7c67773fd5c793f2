"""`seqprob score`."""

import sys
from collections.abc import Callable
from functools import partial

from jsonargparse import Namespace

from seqprob.cli import options
from seqprob.cli.lines import add_input, require_some
from seqprob.cli.parser import Parser
from seqprob.decoding.surprisal_tables import ScoredLines, map_scored
from seqprob.runtime import ranks


def add_arguments(parser: Parser) -> None:
    options.add_model(parser)
    add_input(parser)
    parser.add_flag("--tsv", "Print a table: surprisal, perplexity, counts and the text.")
    parser.add_flag("--json", "Print the same as JSON Lines.")
    parser.add_flag("--per_token", "A table with a row for each token, or with --json, lists.")
    parser.add_flag("--color", "Print the words, from green (expected) to magenta (surprising).")
    parser.add_argument(
        "--protocol",
        choices=["sentence", "stream"],
        default="sentence",
        help="Whether the model's state is carried through each document.",
    )
    parser.add_flag("--no_bos", "A line need not start a sentence.")
    parser.add_flag("--no_eos", "Leave out the probability that the sentence ends there.")


def run(args: Namespace) -> None:
    render, source = _format(args), options.text_source(args, args.files)
    model = options.load_language_model(args, args.model)
    blocks = map_scored(render, model, source, args.protocol, not args.no_bos, not args.no_eos)
    for text in require_some(blocks, source) if ranks.is_first() else blocks:
        sys.stdout.write(text)
        sys.stdout.flush()


def _format(args: Namespace) -> Callable[[ScoredLines], str]:
    if args.tsv + args.json + args.color > 1:
        raise ValueError("choose one of --tsv, --json and --color")
    if not (args.tsv or args.json or args.color or args.per_token):
        return _log_probs
    from seqprob.decoding import surprisal_formats as formats

    if args.color:
        return formats.coloured
    return partial(formats.json_lines if args.json else formats.tsv, per_token=args.per_token)


def _log_probs(lines: ScoredLines) -> str:
    """A blank line stays blank, so that the output aligns with the input."""
    scores = iter(lines.sentences.sum_events(lines.log_probs).tolist())
    return "".join(
        [f"{next(scores):.6f}\n" if filled else "\n" for filled in lines.filled.tolist()]
    )
