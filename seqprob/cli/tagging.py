"""The tagging side of `seqprob fit` and `seqprob eval`."""

import math
from dataclasses import asdict

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import options
from seqprob.cli.parser import Parser
from seqprob.evaluation import AccuracyReport, plot_confusions
from seqprob.runtime import ranks
from seqprob.runtime.terminal import printable, to_json

_PLACES = "upos, xpos, upos+feats, word/TAG, word_TAG, a column's number, pos, chunk, ner or auto"
_CONFUSIONS_SHOWN = 10


def add_fit_arguments(parser: Parser, default: str | None) -> None:
    parser.add_argument("--tags", default=default, help=f"Where the tags are: {_PLACES}.")
    parser.add_argument(
        "--tag_map", help="universal, for Penn Treebank tags, or a file of old and new tags."
    )


def add_eval_arguments(parser: Parser) -> None:
    parser.add_argument("--tags", help=f"For a tagger, where the right tags are: {_PLACES}.")
    parser.add_argument("--plot", help="For a tagger, an image of its confusions to write.")
    parser.add_flag("--perplexity", "Measure an HMM tagger as a language model.")


def evaluate(tagger: sp.Tagger, args: Namespace) -> None:
    test, plotting = options.text_source(args, args.test), args.plot and ranks.is_first()
    if plotting:
        options.check_output(args.plot, test, args.model)
    report = sp.accuracy(tagger, test, tags=args.tags or "auto")
    if plotting:
        plot_confusions(report, args.plot)
    if args.json:
        confusions = [confusion._asdict() for confusion in report.confusions]
        print(to_json(asdict(report) | {"confusions": confusions}))
    else:
        _print_report(report)


def _percent(share: float) -> str:
    return f"{'-' if math.isnan(share) else f'{share:.2%}':>9}"


def _print_report(report: AccuracyReport) -> None:
    known = report.tokens - report.unknown_tokens
    rows = {
        "all words": (report.accuracy, report.baseline, report.tokens),
        "known": (report.known, report.baseline_known, known),
        "unknown": (report.unknown, report.baseline_unknown, report.unknown_tokens),
        "ambiguous": (report.ambiguous, report.baseline_ambiguous, report.ambiguous_tokens),
        "sentences": (
            report.sentence_accuracy,
            report.baseline_sentence_accuracy,
            report.sentences,
        ),
    }
    print(f"{'':10}{'accuracy':>9} {'baseline':>9} {'count':>11}")
    for name, (share, baseline, count) in rows.items():
        print(f"{name:10}{_percent(share)} {_percent(baseline)} {count:11,}")
    if report.span_f1 is not None:
        shares = f"precision {report.span_precision:.2%}, recall {report.span_recall:.2%}"
        print(f"{'span F1':10}{_percent(report.span_f1)}  ({shares})")
    if report.confusions:
        print("\ncommonest confusions (right tag -> given tag)")
    for gold, predicted, count in report.confusions[:_CONFUSIONS_SHOWN]:
        print(printable(f"{count:9,}  {gold} -> {predicted}"))
