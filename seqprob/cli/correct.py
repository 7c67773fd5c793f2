"""`seqprob correct`."""

import sys
from dataclasses import asdict
from functools import partial

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import options
from seqprob.cli.lines import add_input, require_some
from seqprob.cli.parser import Parser
from seqprob.data import text_blocks
from seqprob.runtime.terminal import printable, to_json


def add_arguments(parser: Parser) -> None:
    options.add_model(parser)
    add_input(parser)
    parser.add_argument("--words", help="A text or word list whose words may be chosen.")
    parser.add_argument("--error_rate", type=float, default=0.02, help="Expected typos a word.")
    parser.add_argument("--candidates", type=int, default=8, help="Alternatives for a word.")
    parser.add_argument("--beam", type=int, default=8, help="Hypotheses kept at each word.")
    parser.add_flag("--no_context", "Correct each word alone.")
    parser.add_flag("--measure", "Put typos into a right text, and report how many are corrected.")
    parser.add_argument("--rate", type=float, default=0.05, help="With --measure: typos a word.")
    parser.add_argument("--seed", type=int, default=0, help="With --measure: chooses the typos.")
    parser.add_flag("--json", "With --measure: print the reports as JSON.")


def run(args: Namespace) -> None:
    if args.json and not args.measure:
        raise ValueError("--json needs --measure")
    source, words = (
        options.text_source(args, args.files),
        options.text_source(args, args.words),
    )
    model = options.load_language_model(args, args.model)
    settings = {name: args[name] for name in ("error_rate", "candidates", "beam")}
    corrector = sp.Corrector(model, words, context=not args.no_context, **settings)
    blocks = require_some(text_blocks(source, block_size=1 << 21), source)
    if args.measure:
        return _measure(corrector, "".join(blocks).split("\n"), args)
    shown = partial(printable, keep="\t\n") if sys.stdout.isatty() else str
    for block in blocks:
        sys.stdout.write(shown(corrector.correct(block)))
        sys.stdout.flush()


def _measure(corrector: sp.Corrector, lines: list[str], args: Namespace) -> None:
    reports = {}
    for name, context in (("in context", True), ("word by word", False)):
        corrector.context = context
        reports[name] = corrector.measure(lines, args.rate, args.seed)
    if args.json:
        return print(to_json({name.replace(" ", "_"): asdict(r) for name, r in reports.items()}))
    print(f"{reports['in context'].typos:,} typos in {reports['in context'].words:,} words")
    print(f"{'':14}{'fixed':>8}{'spoiled':>9}{'errors left':>13}")
    for name, report in reports.items():
        print(f"{name:14}{report.fixed:8.1%}{report.spoiled:9.2%}{report.errors_left:13.2%}")
