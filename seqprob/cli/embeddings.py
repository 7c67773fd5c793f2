"""`seqprob embeddings`."""

import logging
from typing import Any

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import options
from seqprob.cli.parser import Parser
from seqprob.runtime.devices import resolve_device
from seqprob.runtime.terminal import printable, to_json

_log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    parser.add_argument("model", help="A saved neural language model.")
    parser.add_argument("--nearest", nargs="+", help="List the neighbours of each of these words.")
    parser.add_argument("--analogy", nargs=3, help="A B C: what is to C as B is to A.")
    parser.add_argument("--k", type=int, default=10, help="How many words each answer lists.")
    parser.add_argument("--plot", help="Draw words in two dimensions: a .png, .svg or .pdf file.")
    parser.add_argument("--words", nargs="+", help="The words to draw; by default the 100 first.")
    parser.add_argument("--export", help="Write all the vectors in word2vec's text format.")
    parser.add_flag("--json", "Print JSON.")
    options.add_device(parser)


def run(args: Namespace) -> None:
    if not (args.nearest or args.analogy or args.plot or args.export):
        raise ValueError("nothing to do: give --nearest, --analogy, --plot or --export")
    if args.words and not args.plot:
        raise ValueError("--words are those to draw, so give --plot too")
    for output in filter(None, (args.plot, args.export)):
        options.check_output(output, args.model)
    embeddings = sp.Embeddings(sp.load(args.model, resolve_device(args.device)))
    answers = [(word, embeddings.nearest(word, args.k)) for word in args.nearest or ()]
    if args.analogy:
        a, b, c = args.analogy
        answers.append((f"{b} - {a} + {c}", embeddings.analogy(a, b, c, args.k)))
    if args.plot:
        embeddings.plot(args.plot, args.words or 100)
        _log.info("wrote %s", args.plot)
    if args.export:
        embeddings.save(args.export)
        _log.info("wrote %s", args.export)
    rows: list[dict[str, Any]] = [
        {"query": query, "word": word, "similarity": similarity}
        for query, neighbours in answers
        for word, similarity in neighbours
    ]
    if args.json:
        print(to_json(rows))
        return
    for row in rows:
        print(printable(row["query"]), printable(row["word"]), f"{row['similarity']:.4f}", sep="\t")
