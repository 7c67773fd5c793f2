"""`seqprob predict`."""

import re
import sys
from collections.abc import Iterator
from dataclasses import asdict

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import options
from seqprob.cli.lines import add_input, require_some
from seqprob.cli.parser import Parser
from seqprob.data import text_blocks
from seqprob.decoding.prediction import Suggestion
from seqprob.runtime.terminal import printable, to_json

_GAP = re.compile(r"(?<!\w)_{3,}(?!\w)")


def add_arguments(parser: Parser) -> None:
    options.add_model(parser)
    add_input(parser)
    parser.add_argument("--text", "--prompt", help="One context, in place of files; ___ is a gap.")
    parser.add_argument("--top_k", "-k", type=int, default=10, help="How many words to suggest.")
    parser.add_flag("--complete", "Complete each line's last word, if no space follows it.")
    parser.add_flag("--no_eos", "A line with a gap need not end its sentence.")
    parser.add_flag("--accuracy", "Report how often the text's own words are suggested.")
    parser.add_flag("--json", "Print JSON Lines, with log-probabilities.")


def run(args: Namespace) -> None:
    if args.text is not None and args.files != ["-"]:
        raise ValueError("give --text or files, not both")
    if args.accuracy and args.complete:
        raise ValueError("--accuracy measures next words, so it takes no --complete")
    source = options.text_source(args, args.files)
    model = options.load_language_model(args, args.model)
    if args.accuracy:
        return _report(model, source if args.text is None else [args.text], args)
    blocks = require_some(text_blocks(source, block_size=1 << 18), source)
    for block in blocks if args.text is None else [args.text + "\n"]:
        for found in _suggest(model, block.split("\n")[:-1], args):
            if args.json:
                print(to_json([one._asdict() for one in found], None))
            else:
                print(*(printable(one.word) for one in found), sep="\t")
        sys.stdout.flush()


def _suggest(
    model: sp.LanguageModel, lines: list[str], args: Namespace
) -> Iterator[list[Suggestion]]:
    sides = list(map(_GAP.split, lines))
    contexts = [parts[0] for parts in sides if len(parts) == 1]
    prefixes = [""] * len(contexts)
    if args.complete:
        cuts = [max(context.rfind(" "), context.rfind("\t")) + 1 for context in contexts]
        if model.vocabulary.tokenizer.kind == "prose":  # marks before the word are tokens
            cuts = [len(context) - len(_last_word(context)) for context in contexts]
        prefixes = [context[cut:] for context, cut in zip(contexts, cuts, strict=True)]
        contexts = [context[:cut] for context, cut in zip(contexts, cuts, strict=True)]
    predicted = iter(sp.predict(model, contexts, args.top_k, prefix=prefixes))
    for line, parts in zip(lines, sides, strict=True):
        if len(parts) > 2:
            raise ValueError(f"a line can have only one gap: {line[:80]}")
        if len(parts) == 2:
            yield sp.fill_gap(model, parts[0], parts[1], args.top_k, eos=not args.no_eos)
        else:
            yield next(predicted)


def _last_word(text: str) -> str:
    """The word that ends the text, perhaps cut off after an apostrophe or a hyphen."""
    import regex

    return regex.match(r"(?r)(?:\w+['’-])*\w*", text)[0]  # type: ignore[index]


def _report(model: sp.LanguageModel, corpus: sp.TextFiles | list[str], args: Namespace) -> None:
    sizes = [*(k for k in (1, 3, 5, 10) if k < args.top_k), args.top_k]
    report = sp.top_k_accuracy(model, corpus, sizes)
    if args.json:
        return print(to_json(asdict(report)))
    for k, accuracy in report.accuracy.items():
        print(f"top-{k:<5} {accuracy:.2%}")
    print(f"words     {report.words:,}")
