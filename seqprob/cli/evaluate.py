"""`seqprob eval`."""

from dataclasses import asdict

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import parser as options
from seqprob.cli import tagging
from seqprob.runtime.terminal import to_json


def add_arguments(parser: options.Parser) -> None:
    options.add_model(parser)
    parser.add_argument("test", help="A text file, perhaps compressed; - is stdin.")
    parser.add_flag("--json", "Print the report's fields as JSON.")
    tagging.add_eval_arguments(parser)


def run(args: Namespace) -> None:
    model = options.load_model(args, args.model)
    if isinstance(model, sp.Tagger) and not args.perplexity:
        return tagging.evaluate(model, args)
    if args.tags or args.plot:
        raise ValueError("--tags and --plot are for the accuracy of taggers")
    options.require_language_model(model, args.model)
    report = sp.perplexity(model, args.test, encoding=args.encoding)
    if args.json:
        print(to_json(asdict(report)))
        return
    print(f"perplexity              {report.perplexity:.5f}")
    print(f"perplexity without OOV  {report.perplexity_without_oov:.5f}")
    print(f"tokens                  {report.tokens:,} in {report.sentences:,} sentences")
    print(f"OOV                     {report.oov:,} ({report.oov_rate:.2%})")
