"""`seqprob eval`."""

from dataclasses import asdict

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import options, tagging
from seqprob.cli.parser import Parser
from seqprob.evaluation.documents import DocumentScore
from seqprob.evaluation.scoring import Protocol
from seqprob.runtime import ranks
from seqprob.runtime.terminal import printable, to_json


def add_arguments(parser: Parser) -> None:
    options.add_model(parser)
    parser.add_argument("test", nargs="+", help=options.TEXT_HELP)
    parser.add_argument(
        "--protocol",
        type=Protocol,
        default="sentence",
        help="With stream, a model carries its state through each document.",
    )
    parser.add_argument("--spelling", help="Text from which to learn to spell unknown words.")
    parser.add_flag("--per_document", "Print a row for each document.")
    parser.add_flag("--json", "Print the report's fields as JSON.")
    tagging.add_eval_arguments(parser)


def run(args: Namespace) -> None:
    model = options.load_model(args, args.model)
    if isinstance(model, sp.Tagger) and not args.perplexity:
        return tagging.evaluate(model, args)
    if args.tags or args.plot:
        raise ValueError("--tags and --plot are for the accuracy of taggers")
    options.require_language_model(model, args.model)
    test = options.text_source(args, args.test)
    if args.per_document:
        return _print_documents(model, test, args)
    spelling = args.spelling and sp.fit_spelling(options.text_source(args, args.spelling))
    report = sp.perplexity(model, test, protocol=args.protocol, spelling=spelling)
    if args.json:
        print(to_json(asdict(report)))
        return
    print(f"perplexity              {report.perplexity:.5f}")
    print(f"perplexity without OOV  {report.perplexity_without_oov:.5f}")
    print(f"tokens                  {report.tokens:,} in {report.sentences:,} sentences")
    print(f"OOV                     {report.oov:,} ({report.oov_rate:.2%})")
    bits = report.unranked or f"{report.bits_per_byte:.5f} over {report.bytes:,} bytes"
    print(f"bits per byte           {'none: ' * bool(report.unranked)}{bits}")
    print(f"protocol                {report.protocol}")


def _print_documents(model: sp.LanguageModel, test: sp.TextFiles, args: Namespace) -> None:
    if not ranks.is_first():
        return
    for score in sp.perplexity_by_document(model, test, protocol=args.protocol):
        if args.json:
            print(to_json(score._asdict(), indent=None))
            continue
        if score.document == 0:
            print(*DocumentScore._fields, sep="\t")
        perplexity = "" if score.perplexity is None else f"{score.perplexity:.5f}"
        print(
            *score[:4], f"{score.log_prob:.6f}", perplexity, printable(score.file or ""), sep="\t"
        )
