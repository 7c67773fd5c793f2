"""`seqprob mix`."""

from typing import Any

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import options
from seqprob.cli.parser import Parser
from seqprob.data import as_corpus
from seqprob.evaluation.scoring import Protocol
from seqprob.runtime.terminal import printable, to_json


def add_arguments(parser: Parser) -> None:
    options.add_model(parser, "models", nargs="+")
    parser.add_argument("--output", required=True, help="The model file to write.")
    parser.add_argument("--valid", help="Held-out text on which to learn the weights.")
    parser.add_argument("--weights", type=float, nargs="+", help="Fixed weights, one a model.")
    parser.add_flag("--by_context", "Learn weights that depend on the word before.")
    parser.add_flag("--json", "Print JSON.")


def run(args: Namespace) -> None:
    if args.valid is None and args.weights is None:
        raise ValueError("give --valid, held-out text on which to learn the weights, or --weights")
    source = options.text_source(args, args.valid)
    options.check_output(args.output, source, *args.models)
    models = [options.load_language_model(args, path) for path in args.models]
    mixture = sp.MixtureLM(models, args.weights, args.by_context)
    mixture.check_save(args.output)
    valid = None if source is None else as_corpus(source, models[0].vocabulary.tokenizer)
    mixture.fit(valid=valid).save(args.output)

    weights: dict[Protocol, Any] = {"sentence": mixture.weights}
    if mixture.carries_state:
        weights["stream"] = mixture.stream_weights
    found = {
        protocol: {
            "weights": values.tolist(),
            "perplexity": valid and sp.perplexity(mixture, valid, protocol=protocol).perplexity,
        }
        for protocol, values in weights.items()
    }
    print(to_json(found) if args.json else _table(found, args.models))


def _table(found: dict[Protocol, Any], paths: list[str]) -> str:
    """A column for each protocol."""
    columns = found.values()
    lines = ["  ".join(f"{protocol:>8}" for protocol in found)]
    for place, path in enumerate(paths):
        lines.append("".join(f"{c['weights'][place]:8.4f}  " for c in columns) + printable(path))
    if found["sentence"]["perplexity"] is not None:
        lines.append("".join(f"{c['perplexity']:8.2f}  " for c in columns) + "held-out perplexity")
    return "\n".join(lines)
