"""The options that commands share, and what they stand for."""

import os
import stat
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, overload

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli.parser import Parser
from seqprob.data.vocabulary import fixed_vocabulary
from seqprob.runtime.devices import resolve_device
from seqprob.runtime.files import check_writable, is_url
from seqprob.runtime.paths import expand

TEXT_HELP = "Text, JSON Lines or Parquet: files, globs, folders or URLs; - is stdin."


def add_device(parser: Parser) -> None:
    parser.add_argument("--device", help="cpu, cuda, cuda:1 ...; by default a GPU if there is one.")


def add_encoding(parser: Parser) -> None:
    parser.add_argument("--encoding", default="utf-8", help="The encoding of text files.")
    parser.add_argument("--column", help="The text's column in JSON Lines or Parquet, if not text.")


@overload
def text_source(args: Namespace, paths: str | Sequence[str]) -> sp.TextFiles: ...


@overload
def text_source(args: Namespace, paths: None) -> None: ...


def text_source(args: Namespace, paths: str | Sequence[str] | None) -> sp.TextFiles | None:
    """The text at `paths`, to be read as `add_encoding`'s options say."""
    if paths is None:
        return None
    source = sp.TextFiles(paths, args.encoding, args.column)
    if path := _standard_output_among(source.files):  # it would be read as it grows, without end
        raise ValueError(f"{path} is also the output; write that outside the input")
    return source


def _standard_output_among(files: list[str]) -> str | None:
    try:
        output = os.fstat(sys.stdout.fileno())
    except (OSError, ValueError, AttributeError):  # it is no file of the system
        return None
    local = filter(os.path.isfile, files if stat.S_ISREG(output.st_mode) else [])
    return next((path for path in local if os.path.samestat(os.stat(path), output)), None)


def add_tokenizer(parser: Parser) -> None:
    parser.add_argument(
        "--tokenizer", help="whitespace, prose, characters, or a Hugging Face tokenizer.json."
    )
    parser.add_flag("--lowercase", "Lower-case every token.")
    parser.add_flag("--no_nfc", "Keep composed and decomposed accents apart.")
    parser.add_argument("--vocabulary", help="A fixed word list, one a line, or a tokenizer.json.")


def add_vocabulary_cuts(parser: Parser) -> None:
    parser.add_argument("--min_count", type=int, help="Rarer words become <unk>.")
    parser.add_argument("--max_size", type=int, help="Keep only this many of the commonest words.")


def text_settings(args: Namespace) -> tuple[sp.Tokenizer | None, sp.Vocabulary | None]:
    """The tokenizer and the fixed vocabulary of `add_tokenizer`'s options, where they give one."""
    tokenizer = None
    if args.tokenizer or args.lowercase or args.no_nfc:
        tokenizer = sp.Tokenizer.of(args.tokenizer)
        tokenizer = replace(
            tokenizer, lowercase=args.lowercase, nfc=tokenizer.nfc and not args.no_nfc
        )
    cuts = {name: args.get(name) for name in ("min_count", "max_size")}
    vocabulary = fixed_vocabulary(args.vocabulary, tokenizer, args.encoding, **cuts)
    return (tokenizer if vocabulary is None else vocabulary.tokenizer), vocabulary


def check_output(output: str, *inputs: str | sp.TextFiles | None) -> None:
    """Fail before the work if its result could not be written, or would replace a text."""
    check_writable(output)
    if not os.path.exists(target := os.path.expanduser(output)):
        return
    for source in filter(None, inputs):
        for path in source.files if isinstance(source, sp.TextFiles) else _local_files(source):
            path = path.removeprefix("file://")
            if os.path.exists(path) and os.path.samefile(path, target):
                raise ValueError(f"{output} is also an input; choose another name for the output")


def _local_files(name: str) -> list[str]:
    try:
        return [name] if is_url(name) else expand(name)
    except FileNotFoundError:  # it may be no path at all, as `universal` for a tag map
        return []


def add_model(parser: Parser, name: str = "model", **how: Any) -> None:
    parser.add_argument(name, help="A saved model, or an ARPA file.", **how)
    add_device(parser)
    add_encoding(parser)
    parser.add_argument("--model_encoding", default="utf-8", help="The encoding of an ARPA file.")


def load_model(args: Namespace, path: str, **options: Any) -> Any:
    """The model of `add_model`'s options."""
    return sp.load(path, resolve_device(args.device), encoding=args.model_encoding, **options)


def load_language_model(args: Namespace, path: str) -> sp.LanguageModel:
    model = load_model(args, path)
    require_language_model(model, path)
    return model


def require_language_model(model: Any, path: str) -> None:
    if not isinstance(model, sp.LanguageModel):
        raise ValueError(f"{path} holds a {model.kind()}, which gives words no probabilities")
