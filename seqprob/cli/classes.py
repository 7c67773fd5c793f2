"""`seqprob classes`."""

import logging
import sys
from typing import get_args

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import options
from seqprob.cli.parser import Parser
from seqprob.models.classes.files import Layout
from seqprob.runtime.devices import resolve_device
from seqprob.runtime.files import inner_extension
from seqprob.runtime.terminal import printable

_log = logging.getLogger(__name__)

_CLUSTERING = "classes", "sweeps"


def add_arguments(parser: Parser) -> None:
    parser.add_argument("text", nargs="*", help=f"What to cluster. {options.TEXT_HELP}")
    parser.add_argument("--model", help="In place of text, a saved class model.")
    parser.add_argument("--classes", type=int, help="How many to form; by default 256.")
    parser.add_argument("--sweeps", type=int, help="The most passes over the words; by default 8.")
    parser.add_argument(
        "--layout",
        choices=get_args(Layout),
        default="mkcls",
        help="mkcls: word, class. brown: bit path, word, count. srilm: class, probability, word.",
    )
    parser.add_argument("--output", help="The file to write; by default, standard output.")
    options.add_tokenizer(parser)
    options.add_vocabulary_cuts(parser)
    options.add_encoding(parser)
    options.add_device(parser)


def run(args: Namespace) -> None:
    if bool(args.text) == (args.model is not None):
        raise ValueError("give either text to cluster or --model, a saved class model")
    if any(inner_extension(path) == ".safetensors" for path in args.text):
        raise ValueError("give a saved model with --model")
    text = options.text_source(args, args.text) if args.text else None
    if args.output is not None:
        options.check_output(args.output, text, args.model, args.vocabulary)
    model = _load(args) if text is None else _cluster(args, text)
    if args.output is not None:
        model.write_classes(args.output, args.layout)
        _log.info("wrote %s", args.output)
    elif sys.stdout.isatty():
        for line in model.classes_text(args.layout).split("\n")[:-1]:
            print("\t".join(map(printable, line.split("\t"))))
    else:
        print(model.classes_text(args.layout), end="")


def _load(args: Namespace) -> sp.ClassLM:
    for name in (*_CLUSTERING, "tokenizer", "lowercase", "vocabulary", "min_count", "max_size"):
        if args[name] is not None and args[name] is not False:
            raise ValueError(f"--{name} is for clustering text; a saved model has its classes")
    model = sp.load(args.model, resolve_device(args.device))
    if not isinstance(model, sp.ClassLM):
        raise ValueError(f"{args.model} holds a {type(model).__name__}, which has no word classes")
    return model


def _cluster(args: Namespace, text: sp.TextFiles) -> sp.ClassLM:
    tokenizer, vocabulary = options.text_settings(args)
    settings = {name: args[name] for name in _CLUSTERING if args[name] is not None}
    model = sp.ClassLM(**settings, order=2).to(resolve_device(args.device))
    corpus = sp.Corpus.read(text, tokenizer)
    if vocabulary is None:
        min_count = 1 if args.min_count is None else args.min_count
        vocabulary = sp.Vocabulary.fit(corpus, min_count=min_count, max_size=args.max_size)
    return model.fix_vocabulary(vocabulary).fit(corpus)
