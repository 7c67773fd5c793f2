"""`seqprob fit KIND`. A model's options are its constructor's arguments."""

import logging
from dataclasses import dataclass
from typing import Any

from jsonargparse import Namespace

import seqprob as sp
from seqprob.cli import parser as options
from seqprob.cli import tagging
from seqprob.cli.menu import Menu
from seqprob.runtime.devices import resolve_device

KINDS: Menu = {
    "ngram": ("NGramLM", "fit an n-gram model"),
    "class": ("ClassLM", "fit a class-based n-gram model"),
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

    def add_arguments(self, parser: options.Parser) -> None:
        parser.add_argument("train", nargs="+", help="Text files, perhaps compressed; - is stdin.")
        parser.add_argument("--output", required=True, help="The model file to write.")
        parser.add_argument("--valid", help="Held-out text, for models that tune or stop early.")
        if (is_tagger := issubclass(self.model_class, sp.Tagger)) or self.model_class is sp.HMM:
            tagging.add_fit_arguments(parser, "auto" if is_tagger else None)
        options.add_tokenizer(parser)
        options.add_vocabulary_cuts(parser)
        options.add_encoding(parser)
        options.add_device(parser)
        parser.add_settings(self.model_class)

    def run(self, args: Namespace) -> None:
        tokenizer, vocabulary = options.text_settings(args)
        model = self.model_class(**args.settings, vocabulary=vocabulary, tokenizer=tokenizer)
        model.to(resolve_device(args.device))
        model.check_save(args.output)
        options.check_output(
            args.output, *args.train, args.valid, args.vocabulary, args.get("tag_map")
        )
        how = {name: args.get(name) for name in ("encoding", "tags", "tag_map")}
        train = sp.Corpus.read(args.train, tokenizer, **how)
        valid = args.valid and sp.Corpus.read(args.valid, tokenizer, **how)
        if args.min_count is not None or args.max_size is not None:
            min_count = 1 if args.min_count is None else args.min_count
            cut = sp.Vocabulary.fit(train, tokenizer, min_count=min_count, max_size=args.max_size)
            model.fix_vocabulary(cut)
        model.fit(train, valid).save(args.output)
        _log.info("wrote %s", args.output)


def for_kind(class_name: str) -> FitModel:
    return FitModel(getattr(sp, class_name))
