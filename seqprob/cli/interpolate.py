"""`seqprob interpolate`."""

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import options
from seqprob.cli.parser import Parser
from seqprob.runtime.terminal import printable, to_json


def add_arguments(parser: Parser) -> None:
    options.add_model(parser, "models", nargs="+")
    parser.add_argument("--output", required=True, help="The model file or ARPA file to write.")
    parser.add_argument("--valid", help="Text on which to learn the weights and measure the gap.")
    parser.add_argument("--weights", type=float, nargs="+", help="Fixed weights, one a model.")
    parser.add_flag("--json", "Print JSON.")


def run(args: Namespace) -> None:
    valid = options.text_source(args, args.valid)
    options.check_output(args.output, valid, *args.models)
    models = [options.load_model(args, path) for path in args.models]
    merged = sp.NGramLM.interpolate(models, valid, args.weights)
    merged.save(args.output)
    found = merged.details
    if args.json:
        print(to_json(found))
        return
    for path, weight in zip(args.models, found["weights"], strict=True):
        print(f"{weight:.4f}  {printable(path)}")
    if valid:
        ours, exact = found["merged_perplexity"], found["mixture_perplexity"]
        print(f"perplexity {ours:.3f}; the true mixture has {exact:.3f} ({ours / exact - 1:+.2%})")
