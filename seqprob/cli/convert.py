"""`seqprob convert`."""

import logging

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import options
from seqprob.cli.parser import Parser

_log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    options.add_model(parser)
    parser.add_argument("output", help="A name that ends in .arpa, .arpa.gz ... or .safetensors.")
    parser.add_argument("--prune", type=float, help="A relative-entropy threshold, such as 1e-7.")
    parser.add_argument("--prune_to", type=int, help="Prune to at most this many n-grams.")
    parser.add_flag("--quantize", "Keep 8 bits of each probability and back-off weight.")
    options.add_tokenizer(parser)


def run(args: Namespace) -> None:
    options.check_output(args.output, args.vocabulary)
    tokenizer, vocabulary = options.text_settings(args)
    model = options.load_model(args, args.model, vocabulary=vocabulary, tokenizer=tokenizer)
    if not isinstance(model, sp.NGramLM):
        raise ValueError(f"{args.model} holds a {type(model).__name__}; only n-gram models convert")
    model.check_save(args.output)
    if args.prune is not None or args.prune_to is not None:
        model = model.prune(args.prune, size=args.prune_to)
    if args.quantize:
        model = model.quantize()
    model.save(args.output)
    _log.info("wrote %s, with %s n-grams", args.output, f"{sum(model.ngram_counts):,}")
