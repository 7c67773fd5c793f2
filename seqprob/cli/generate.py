"""`seqprob generate`."""

import secrets
import sys

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import options
from seqprob.cli.lines import require_some
from seqprob.cli.parser import Parser
from seqprob.data import text_blocks
from seqprob.runtime.terminal import printable, to_json


def add_arguments(parser: Parser) -> None:
    options.add_model(parser)
    parser.add_argument("--count", "-n", type=int, default=1, help="Sentences for each prompt.")
    # jsonargparse would read a typed option as YAML, and a prompt is text whatever it looks like.
    parser.add_argument("--prompt", help="The sentences' first words.")
    parser.add_argument("--prompts", help="A file with a prompt on each line; - is stdin.")
    parser.add_argument("--max_length", type=int, help="Tokens to add: 200, or 1,000 characters.")
    parser.add_argument("--seed", type=int, help="Makes the sentences the same in every run.")
    parser.add_argument("--temperature", type=float, help="Divides the scores; 0 is greedy.")
    parser.add_argument("--top_k", type=int, help="Draw among this many of the likeliest tokens.")
    parser.add_argument("--top_p", type=float, help="Draw among those that hold this probability.")
    parser.add_flag("--no_unknown", "Never draw <unk>.")
    parser.add_argument("--beam", type=int, help="Search with this width instead of drawing.")
    parser.add_argument("--length_bonus", type=float, help="With --beam: nats for each token.")
    parser.add_flag("--json", "Print JSON Lines: prompt, text and, with --beam, log_prob.")


def run(args: Namespace) -> None:
    sampling = {n: args[n] for n in ("temperature", "top_k", "top_p") if args[n] is not None}
    if args.beam is not None and sampling:
        raise ValueError("--beam searches, so it takes no --temperature, --top_k or --top_p")
    if args.beam is None and args.length_bonus is not None:
        raise ValueError("--length_bonus needs --beam")
    prompts = _prompts(args)
    model = options.load_language_model(args, args.model)
    if args.beam is None:
        sampling |= {"seed": secrets.randbits(63) if args.seed is None else args.seed}
        sampling |= {"max_length": args.max_length, "unknown": not args.no_unknown}
        texts = sp.generate(model, args.count, prompts, **sampling)
        rows = [{"prompt": prompts[i // args.count], "text": text} for i, text in enumerate(texts)]
    else:
        settings = {"max_length": args.max_length, "length_bonus": args.length_bonus or 0}
        found = sp.beam_search(model, args.count, prompts, beam=args.beam, **settings)
        none = [{"text": "", "log_prob": None}] * args.count  # keeps the output aligned
        rows = [
            {"prompt": prompt, **row}
            for prompt, best in zip(prompts, found, strict=True)
            for row in [*(one._asdict() for one in best), *none][: args.count]
        ]
    lines = (to_json(row, None) if args.json else printable(row["text"]) for row in rows)
    sys.stdout.writelines(f"{line}\n" for line in lines)


def _prompts(args: Namespace) -> list[str]:
    if args.prompts is None:
        return [args.prompt or ""]
    if args.prompt is not None:
        raise ValueError("give --prompt or --prompts, not both")
    source = options.text_source(args, str(args.prompts))
    # Editors leave spaces at the ends of lines, and to a character model they would matter.
    lines = "".join(require_some(text_blocks(source), source)).split("\n")[:-1]
    return [line.rstrip(" \t") for line in lines]
