"""From options to models and text, with every mistake found before the first fit."""

import os
from collections.abc import Sequence
from typing import Any

from seqprob.contracts import LanguageModel, Tagger
from seqprob.data import Corpus
from seqprob.data.file_kinds import is_conllu
from seqprob.data.sources import TagRequest
from seqprob.experiments.entries import Entry, fitted_parts, make_entries
from seqprob.experiments.options import Options
from seqprob.experiments.splits import Splits, chosen_tokenizer, read_splits
from seqprob.models.loading import load
from seqprob.runtime.files import inner_extension

LANGUAGE_MODELS = {
    "Kneser-Ney 5-gram": {"class_path": "seqprob.NGramLM", "init_args": {"order": 5}},
    "HMM": {"class_path": "seqprob.HMM"},
    "class 5-gram": {"class_path": "seqprob.ClassLM"},
    "LSTM": {"class_path": "seqprob.NeuralLM"},
}
TAGGERS = {
    "commonest tag": {"class_path": "seqprob.UnigramTagger"},
    "bigram HMM": {"class_path": "seqprob.HMMTagger", "init_args": {"order": 2}},
    "trigram HMM": {"class_path": "seqprob.HMMTagger", "init_args": {"order": 3}},
    "CRF": {"class_path": "seqprob.CRFTagger"},
}


def plan(options: Options) -> tuple[list[Entry], Splits, bool]:
    """The entries, the text, and whether it is taggers that are compared."""
    models = options.models
    if models is None:
        models = TAGGERS if _is_tagged(options) else LANGUAGE_MODELS
    entries = make_entries(models, options)
    fits = any(entry.templates for entry in entries)
    for entry in entries:
        if "load" in entry.spec:
            _open(entry, options, fits)
    if all(entry.error for entry in entries if entry.listed):
        first = next(entry for entry in entries if entry.listed)
        if isinstance(first.error, OSError):
            raise first.error
        raise ValueError(f"model {first.name}: {first.error}") from first.error

    tagging = _are_taggers(entries)
    ready = [entry.ready for entry in entries if entry.ready is not None]
    mixes = any(entry.components for entry in entries)
    # Text held out of the training file would have been seen by a model that was fitted to it.
    if any(fitted_parts(entry.model) for entry in entries):
        if options.test is None:
            raise ValueError("to compare models that are already fitted, give the test text")
        if options.valid is None and any(_mixes_fitted(entry, entries) for entry in entries):
            raise ValueError("to mix models that are already fitted, give the validation text")
    if mixes and not fits and options.valid is None:
        raise ValueError("a mixture learns its weights on the validation text; give that")
    if tagging and fits and options.train is None:
        raise ValueError("taggers need tagged training text; give that")

    tags = None
    if tagging or options.tags is not None:
        place = ready[0].tag_place if tagging and ready else None
        tags = TagRequest("auto" if options.tags is None else options.tags, place)
    tokenizers = [model.vocabulary.tokenizer for model in ready]
    prose = not fits and not tagging and all(each.kind == "prose" for each in tokenizers)
    usual = tokenizers[0] if prose and tokenizers else None
    return entries, read_splits(options, fits, tags, usual), tagging


def _mixes_fitted(entry: Entry, entries: Sequence[Entry]) -> bool:
    parts = [other for other in entries if other.name in entry.components]
    held = [*entry.templates, *(part.model for part in parts)]
    return any(map(fitted_parts, held)) or any(_mixes_fitted(part, entries) for part in parts)


def _is_tagged(options: Options) -> bool:
    train: Any = options.train
    if isinstance(train, str | os.PathLike):
        return options.tags is not None or (is_conllu(train) and options.tokenizer is None)
    if isinstance(train, Corpus):
        return train.tags is not None
    first = train[0] if isinstance(train, Sequence) and train else None
    paired = isinstance(first, list | tuple) and first and isinstance(first[0], list | tuple)
    return options.tags is not None or bool(paired)


def _open(entry: Entry, options: Options, fits: bool) -> None:
    path, arguments = entry.spec["load"], {"encoding": options.model_encoding}
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"model {entry.name}: load must be a path, not {path!r}")
    given: dict[str, Any] = {}
    if not fits and inner_extension(path) == ".arpa":  # nothing else could be meant
        given["tokenizer"] = chosen_tokenizer(options)
    try:
        entry.ready = load(path, **(arguments | given | entry.spec["init_args"]))
    except Exception as error:
        entry.error = error


def _are_taggers(entries: Sequence[Entry]) -> bool:
    models = {entry.name: entry.model for entry in entries if entry.model is not None}
    others = [entry.name for entry in entries if entry.components]
    others += [name for name, model in models.items() if not isinstance(model, Tagger)]
    taggers = [name for name, model in models.items() if not isinstance(model, LanguageModel)]
    if others and taggers:
        raise ValueError(
            f"{taggers[0]} is a tagger and {others[0]} is a language model; compare them apart"
        )
    return not others
