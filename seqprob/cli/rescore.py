"""`seqprob rescore`."""

import logging
from dataclasses import asdict
from operator import itemgetter

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import options
from seqprob.cli.parser import Parser
from seqprob.decoding.nbest import read_nbest, read_references
from seqprob.decoding.rescoring import Rescored, word_error_rate
from seqprob.runtime.terminal import printable, to_json

_log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "nbest", nargs="*", default=["-"], help="Lines of ID SCORE WORDS...; by default stdin."
    )
    parser.add_argument(
        "--weight", type=float, help="Of the model's log-probability; 1 by default."
    )
    parser.add_argument("--bonus", type=float, help="For each word; 0 by default.")
    parser.add_argument("--dev", help="N-best lists on which to tune the weight and the bonus.")
    parser.add_argument("--dev_references", help="What was said in those: lines of ID WORDS...")
    parser.add_argument("--references", help="What was said: print word error rates, not texts.")
    parser.add_flag("--all", "Print every hypothesis, ranked, as ID SCORE WORDS...")
    parser.add_flag("--json", "Print JSON: a line for each utterance, or the error rates.")


def run(args: Namespace) -> None:
    if (args.dev is None) != (args.dev_references is None):
        raise ValueError("tuning needs both --dev and --dev_references")
    if args.dev is not None and (args.weight, args.bonus) != (None, None):
        raise ValueError("--dev tunes the weight and the bonus, so give neither")
    nbest = options.text_source(args, args.nbest)
    dev, dev_references, references = (
        options.text_source(args, args[name]) for name in ("dev", "dev_references", "references")
    )
    model = options.load_language_model(args, args.model)
    settings = {"weight": 1.0 if args.weight is None else args.weight, "bonus": args.bonus or 0.0}
    tuning = None
    if dev is not None:
        tuning = sp.tune_rescoring(model, dev, dev_references)
        settings = {"weight": tuning.weight, "bonus": tuning.bonus}
        _log.info(
            f"tuned: --weight {tuning.weight:.6g} --bonus {tuning.bonus:.6g}; word error rate "
            f"{tuning.acoustic_wer:.2%} to {tuning.wer:.2%} (oracle {tuning.oracle_wer:.2%})"
        )
    lists = read_nbest(nbest)
    ranked = sp.rescore(model, lists, **settings)
    if references is None:
        for id_, entries in ranked.items():
            _print(id_, entries if args.all else entries[:1], args)
        return
    truths = read_references(references)
    before = {id_: max(pairs, key=itemgetter(1))[0] for id_, pairs in lists.items()}
    after = {id_: entries[0].text for id_, entries in ranked.items()}
    rates = {"acoustic_wer": word_error_rate(truths, before), "wer": word_error_rate(truths, after)}
    if args.json:
        return print(to_json(settings | rates | {"dev": tuning and asdict(tuning)}))
    print(f"word error rate before  {rates['acoustic_wer']:.2%}")
    print(f"word error rate after   {rates['wer']:.2%}")


def _print(id_: str, entries: list[Rescored], args: Namespace) -> None:
    if args.json:
        return print(to_json({"id": id_, "hypotheses": [e._asdict() for e in entries]}, None))
    for entry in entries:
        fields = [id_, f"{entry.score:.6f}", entry.text] if args.all else [id_, entry.text]
        print(*map(printable, fields), sep="\t")
