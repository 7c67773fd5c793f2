"""`seqprob compare`."""

from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import options, tagging
from seqprob.cli.parser import Parser
from seqprob.evaluation.scoring import Protocol
from seqprob.experiments import Options
from seqprob.experiments.config import find_experiment, parse_yaml, read_experiment
from seqprob.experiments.config import shipped_experiments as shipped
from seqprob.experiments.entries import named
from seqprob.runtime.terminal import to_json


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "inputs",
        nargs="*",
        help="Saved models, ARPA files or hf:NAME; and one YAML experiment, which the options "
        f"override. These experiments come with seqprob: {', '.join(shipped())}.",
    )
    parser.add_argument("--train", help="By default, the prose of Python's built-in help.")
    parser.add_argument("--valid", help="By default, 5%% of the training text, in long blocks.")
    parser.add_argument("--test", help="By default, another 5%%.")
    parser.add_argument("--models", help="As in an experiment. By default, one of each family.")
    parser.add_argument("--output", help="A folder for results, report.html and reusable fits.")
    parser.add_argument(
        "--format",
        type=Literal["text", "markdown", "latex", "csv"],
        default="text",
        help="To print.",
    )
    parser.add_flag("--json", "Print JSON in place of the table.")
    parser.add_argument("--protocol", type=Protocol, help="stream carries state through documents.")
    parser.add_argument("--seed", type=int, help="Replaces every model's seed.")
    parser.add_argument("--seeds", type=int, help="Average over this many seeds.")
    parser.add_argument(
        "--learning_curve", type=float, nargs="+", help="Also fit on these shares of the text."
    )
    parser.add_argument(
        "--samples", type=int, help="Sentences to draw from each model; 3 in a report."
    )
    tagging.add_fit_arguments(parser, None)
    options.add_tokenizer(parser)
    options.add_vocabulary_cuts(parser)
    options.add_encoding(parser)
    parser.add_argument("--model_encoding", help="The encoding of ARPA files.")
    options.add_device(parser)
    parser.set_defaults(encoding=None)  # so that it overrides a file's only when it is given


def run(args: Namespace) -> None:
    settings = _settings(args)
    settings.setdefault("samples", Options.samples if settings.get("output") else 0)
    settings.setdefault("device", None)
    settings["keep_models"] = False
    result = sp.compare(**settings)
    if args.json:
        print(to_json(result.to_dict()))
    else:
        text = str(result) if args.format == "text" else getattr(result, f"to_{args.format}")()
        print(text.removesuffix("\n"))
    if failed := [row.name for row in result.rows if row.error]:
        raise ValueError(f"{len(failed)} of {len(result.rows)} models failed, first {failed[0]}")


def _settings(args: Namespace) -> dict[str, Any]:
    """Those of the experiment file, then those of the command line."""
    files = [name for name in args.inputs if find_experiment(name)]
    if len(files) > 1:
        raise ValueError(f"{files[0]} and {files[1]} are both experiments; give one")
    settings = read_experiment(files[0]) if files else {}
    for option in fields(Options):
        if (value := args.get(option.name)) is not None and value is not False:
            settings[option.name] = value
    if args.models is not None:
        settings["models"] = parse_yaml(args.models, "--models")
    if saved := [name for name in args.inputs if name not in files]:
        if text := next((name for name in saved if Path(name).suffix == ".txt"), None):
            raise ValueError(f"{text} is a text; give it with --train or --test, and quote a glob")
        settings["models"] = named(settings.get("models") or {}) | named(saved)
    return settings
