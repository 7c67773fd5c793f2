"""`seqprob compare`."""

from dataclasses import replace

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import parser as options
from seqprob.experiments.comparison import DEFAULT_TOKENIZER
from seqprob.runtime.terminal import to_json


def add_arguments(parser: options.Parser) -> None:
    parser.add_experiment_file()
    parser.add_argument("--train", help="By default, the prose of Python's built-in help.")
    parser.add_argument("--valid", help="By default, 5%% of the training text, in long blocks.")
    parser.add_argument("--test", help="By default, another 5%%.")
    parser.add_argument(
        "--models",
        type=dict[str, sp.BaseLM] | None,
        help="Names, each with a class_path and init_args. By default, one model of each family.",
    )
    parser.add_argument("--output", help="A folder for results.json and the fitted models.")
    parser.add_flag("--json", "Print JSON in place of the table.")
    parser.add_argument("--seed", type=int, help="Replaces every model's seed.")
    options.add_tokenizer(parser)
    options.add_vocabulary_cuts(parser)
    options.add_encoding(parser)
    options.add_device(parser)


def run(args: Namespace) -> None:
    tokenizer, vocabulary = options.text_settings(args)
    if args.train is None and args.tokenizer is None and tokenizer is not None:
        tokenizer = replace(DEFAULT_TOKENIZER, nfc=tokenizer.nfc)
    reader = tokenizer or (DEFAULT_TOKENIZER if args.train is None else None)
    train, valid, test = (
        None if path is None else sp.Corpus.read(path, reader, encoding=args.encoding)
        for path in (args.train, args.valid, args.test)
    )
    result = sp.compare(
        train,
        valid,
        test,
        args.models,
        vocabulary=vocabulary,
        tokenizer=tokenizer,
        min_count=args.min_count,
        max_size=args.max_size,
        device=args.device,
        seed=args.seed,
        output=args.output,
    )
    print(to_json(result.to_dict()) if args.json else result)
