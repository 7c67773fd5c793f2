"""`seqprob fit KIND`. A model's options are its constructor's arguments."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jsonargparse import Namespace

import seqprob as sp
from seqprob import training
from seqprob.cli import options, tagging
from seqprob.cli.menu import Menu
from seqprob.cli.parser import Parser
from seqprob.runtime import ranks
from seqprob.runtime.devices import resolve_device

KINDS: Menu = {
    "ngram": ("NGramLM", "fit an n-gram model"),
    "class": ("ClassLM", "fit a class-based n-gram model"),
    "cache": ("CacheLM", "fit a cache of a document's recent words"),
    "hmm": ("HMM", "fit a hidden Markov model"),
    "neural": ("NeuralLM", "fit a neural language model"),
    "tagger": ("HMMTagger", "fit a hidden Markov tagger"),
    "crf": ("CRFTagger", "fit a neural CRF tagger"),
    "unigram": ("UnigramTagger", "fit the commonest-tag baseline"),
}

_log = logging.getLogger(__name__)


@dataclass
class FitModel:
    model_class: Any

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("train", nargs="+", help=options.TEXT_HELP)
        parser.add_argument("--output", required=True, help="The model file to write.")
        parser.add_argument("--valid", help="Held-out text, for models that tune or stop early.")
        self.add_own_arguments(parser)
        options.add_tokenizer(parser)
        options.add_vocabulary_cuts(parser)
        options.add_encoding(parser)
        options.add_device(parser)
        parser.add_settings(self.model_class)

    def add_own_arguments(self, parser: Parser) -> None:
        if issubclass(self.model_class, sp.Tagger):
            tagging.add_fit_arguments(parser, "auto")
        elif self.model_class.__name__ in ("HMM", "ClassLM"):
            tagging.add_fit_arguments(parser, None)

    def run(self, args: Namespace) -> None:
        tokenizer, vocabulary = options.text_settings(args)
        model = self.model_class(**self.settings(args), vocabulary=vocabulary, tokenizer=tokenizer)
        model.to(resolve_device(args.device))
        model.check_save(args.output)
        train, valid = options.text_source(args, args.train), options.text_source(args, args.valid)
        if ranks.is_first():  # other machines need not have the folder
            classes = args.get("classes") if isinstance(args.get("classes"), str) else None
            others = args.vocabulary, args.get("tag_map"), classes
            options.check_output(args.output, train, valid, *others)
        cuts = {name: args[name] for name in ("min_count", "max_size") if args[name] is not None}
        self.fit_and_save(model, train, valid, tokenizer, cuts, args)
        _log.info("wrote %s", args.output)

    def settings(self, args: Namespace) -> dict[str, Any]:
        return dict(args.settings)

    def fit_and_save(
        self,
        model: Any,
        train: sp.TextFiles,
        valid: sp.TextFiles | None,
        tokenizer: sp.Tokenizer | None,
        cuts: dict[str, int],
        args: Namespace,
    ) -> None:
        how = {name: args.get(name) for name in ("tags", "tag_map")}
        corpus = sp.Corpus.read(train, tokenizer, **how)
        held_out = None if valid is None else sp.Corpus.read(valid, tokenizer, **how)
        if cuts:
            model.fix_vocabulary(sp.Vocabulary.fit(corpus, tokenizer, **cuts))
        try:
            model.fit(corpus, held_out)
        except training.DivergenceError as error:
            if not error.kept:
                raise
            best = Path(args.output).with_suffix(".best.safetensors")
            model.save(best)
            raise ValueError(f"{error}, in {best}") from error
        model.save(args.output)


class FitClasses(FitModel):
    def settings(self, args: Namespace) -> dict[str, Any]:
        """`--tags` alone makes the tags the classes."""
        settings = super().settings(args)
        if args.tags is not None:
            if settings["classes"] not in ("tags", self.model_class().classes):
                raise ValueError("--tags makes the tags the classes; give no other --classes")
            settings["classes"] = "tags"
        elif settings["classes"] == "tags":
            args.tags = "auto"
        elif isinstance(settings["classes"], str) and args.encoding != "utf-8":
            from seqprob.models.classes import read_classes

            settings["classes"] = read_classes(settings["classes"], args.encoding)
        return settings


class FitNGrams(FitModel):
    """The text is read once, in blocks, and never held whole."""

    def add_own_arguments(self, parser: Parser) -> None:
        parser.add_argument(
            "--memory",
            help="The most that the process may hold, such as 4G; by default most of what is free.",
        )
        parser.add_argument("--temp_dir", help="The folder for what does not fit in memory.")

    def fit_and_save(
        self,
        model: Any,
        train: sp.TextFiles,
        valid: sp.TextFiles | None,
        tokenizer: sp.Tokenizer | None,
        cuts: dict[str, int],
        args: Namespace,
    ) -> None:
        model.fit_to_file(
            args.output, train, valid, memory=args.memory, temp_dir=args.temp_dir, **cuts
        )


def for_kind(class_name: str) -> FitModel:
    command = {"NGramLM": FitNGrams, "ClassLM": FitClasses}.get(class_name, FitModel)
    return command(getattr(sp, class_name))
