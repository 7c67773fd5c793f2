"""Fitting an experiment's models, with no piece of work done twice."""

import copy
import logging
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from seqprob.contracts import Tagger
from seqprob.data import Packed, Tokenizer, Vocabulary
from seqprob.experiments import classes
from seqprob.experiments.entries import Entry
from seqprob.experiments.fingerprints import UnknowableError, corpus_digest, digest, package_version
from seqprob.experiments.splits import Splits
from seqprob.experiments.store import Fit, Store, slug
from seqprob.models.ngram import NGramCounts, NGramLM

_log = logging.getLogger(__name__)


def clock(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


@dataclass
class _Encoded:
    """The training and validation text in one vocabulary."""

    vocabulary: Vocabulary
    train: Packed
    valid: Packed
    counts: NGramCounts | None = None
    counting_seconds: float = 0.0

    @cached_property
    def key(self) -> str:
        return digest(self.vocabulary)


class Fitter:
    """Fits entries to the training text, or to a share of it for a learning curve."""

    def __init__(
        self,
        entries: Sequence[Entry],
        splits: Splits,
        device: torch.device,
        store: Store | None,
        share: float = 1,
    ) -> None:
        self.entries = {entry.name: entry for entry in entries}
        self.splits, self.device, self.store, self.share = splits, device, store, share
        self.train = splits.train
        if share < 1 and splits.train is not None:
            self.train = splits.train.split(share)[1]
        self._components = {name for entry in entries for name in entry.components}
        self._kept: dict[str, list[Fit] | Exception] = {}
        self._encoded: dict[Vocabulary | Tokenizer | None, _Encoded] = {}
        self._to_count = {entry.name: entry.model for entry in entries if _takes_counts(entry)}

    def fit(self, entry: Entry) -> list[Fit]:
        """One for each seed."""
        if (result := self._kept.get(entry.name)) is None:
            try:
                result = self._fit(entry)
            except Exception as error:
                result = error
            if entry.name in self._components:
                self._kept[entry.name] = result
            if self._to_count.pop(entry.name, None) is not None and not self._to_count:
                for text in self._encoded.values():
                    text.counts = None
        if isinstance(result, Exception):
            raise result
        return result

    def learns(self, entry: Entry) -> bool:
        """Whether the training text makes any difference to it."""
        parts = map(self.entries.__getitem__, entry.components)
        return bool(entry.templates) or any(map(self.learns, parts))

    def shares_vocabulary(self, entry: Entry) -> bool:
        return bool(entry.templates) and self._own(entry.model) is None

    def _own(self, model: Any) -> Vocabulary | Tokenizer | None:
        """What an unfitted model was given, by which it leaves the shared vocabulary."""
        own = model._tokenizer if model._fixed is None else model._fixed
        return None if own == self.splits.tokenizer else own

    def _fit(self, entry: Entry) -> list[Fit]:
        if entry.error is not None:
            raise entry.error
        if entry.components:
            return self._mix(entry)
        if entry.ready is None:
            return [self._fit_template(entry, template) for template in entry.templates]
        if "load" in entry.spec:
            return [Fit(entry.ready.to(self.device))]
        in_place = entry.ready.device == self.device  # the user's own object is not moved
        return [Fit(entry.ready if in_place else copy.deepcopy(entry.ready).to(self.device))]

    def _fit_template(self, entry: Entry, template: Any) -> Fit:
        model = copy.deepcopy(template).to(self.device)
        if isinstance(model, Tagger):
            return self._fit_tagger(entry, model)
        text = self._text_for(template)

        def run() -> float:
            counts = (
                self._counts(text, self._own(template)) if entry.name in self._to_count else None
            )
            began = clock(self.device)
            model.fix_vocabulary(text.vocabulary).fit(counts or text.train, text.valid)
            return clock(self.device) - began + (text.counting_seconds if counts else 0)

        return self._reuse_or(run, entry, model, lambda: [template, text.key])

    def _fit_tagger(self, entry: Entry, model: Any) -> Fit:
        """Accuracy compares over any vocabularies, so a tagger keeps all its training words."""
        splits, options = self.splits, self.splits.options
        assert self.train is not None
        train = splits.cut(self.train, splits.tokenizer)
        cut = splits.fixed or options.min_count or options.max_size
        if self._own(model) is None and (cut or splits.tokenizer != Tokenizer()):
            limits: Any = {"min_count": options.min_count or 1, "max_size": options.max_size}
            model.fix_vocabulary(splits.fixed or Vocabulary.fit(train, **limits))
        return self._reuse_or(self._timed(model, train, splits.valid), entry, model, lambda: model)

    def _mix(self, entry: Entry) -> list[Fit]:
        from seqprob.models.mixture import MixtureLM

        parts = []
        for name in entry.components:
            try:
                parts.append(self.fit(self.entries[name]))
            except Exception as error:
                raise ValueError(f"its component {name} failed: {error}") from error

        def mix(fits: list[Fit]) -> Fit:
            arguments = entry.spec["init_args"]
            model = MixtureLM([fit.model for fit in fits], **classes.build(arguments))
            valid = self.splits.text("valid", fits[0].model.vocabulary.tokenizer)
            run = self._timed(model.to(self.device), valid=valid)
            return self._reuse_or(
                lambda: run() + sum(fit.seconds or 0 for fit in fits),
                entry,
                model,
                lambda: [arguments, [fit.key or fit.model for fit in fits]],
            )

        runs = range(max(map(len, parts)))
        return [mix([fits[run % len(fits)] for fits in parts]) for run in runs]

    def _timed(self, model: Any, *texts: Any, **named_texts: Any) -> Callable[[], float]:
        def run() -> float:
            began = clock(self.device)
            model.fit(*texts, **named_texts)
            return clock(self.device) - began

        return run

    def _reuse_or(
        self, run: Callable[[], float], entry: Entry, model: Any, identity: Callable[[], Any]
    ) -> Fit:
        """The stored fit of this identity, or else `model` once `run` has fitted it."""
        name = entry.name if self.share == 1 else f"{entry.name} on {self.share * 100:g}%"
        if len(entry.templates) > 1:
            name += f", seed {getattr(model, 'seed', '')}"
        key = None
        if self.store is not None:
            try:
                key = digest([package_version("seqprob"), self._text_key, identity()])
            except UnknowableError:
                _log.info("%s holds code that cannot be checked for changes; it is fitted", name)
            if key and (found := self.store.find(key, self.device)):
                _log.info("reusing %s", name)
                return found
        _log.info("fitting %s", name)
        if entry.swept or name != entry.name:
            _set_folders_apart(model, name)
        if self.store is None:
            return Fit(model, run())
        if key is None or getattr(model, "checkpoints", "") is not None:
            return self.store.add(name, Fit(model, run(), key))
        folder = self.store.checkpoints(key)
        resumed, model.checkpoints = any(folder.glob("*")), str(folder)
        seconds = run()
        model.checkpoints = None
        return self.store.add(name, Fit(model, None if resumed else seconds, key))

    @cached_property
    def _text_key(self) -> list[str]:
        return [corpus_digest(text) for text in (self.train, self.splits.valid) if text]

    def _text_for(self, template: Any) -> _Encoded:
        own, splits = self._own(template), self.splits
        if own not in self._encoded:
            if isinstance(own, Tokenizer):
                vocabulary = Vocabulary.fit(splits.text("train", own), own)
            else:
                vocabulary = splits.vocabulary if own is None else own
            assert self.train is not None
            tokenizer = vocabulary.tokenizer
            whole = splits.text("train", tokenizer)
            train = whole if self.share == 1 else splits.cut(self.train, tokenizer)
            valid = splits.text("valid", tokenizer)
            self._encoded[own] = _Encoded(
                vocabulary, vocabulary.encode(train), vocabulary.encode(valid)
            )
        return self._encoded[own]

    def _counts(self, text: _Encoded, own: Vocabulary | Tokenizer | None) -> NGramCounts | None:
        """One count, at the highest order, for all the n-gram models that have these words."""
        if text.counts is None:
            orders = [m.order for m in self._to_count.values() if self._own(m) == own]
            if len(orders) > 1:
                began = clock(self.device)
                text.counts = NGramCounts(
                    text.train, max(orders), text.vocabulary, device=self.device
                )
                text.counting_seconds = clock(self.device) - began
        return text.counts


def _set_folders_apart(model: Any, name: str) -> None:
    """The fits of one entry must not share the folders that its settings name."""
    for setting in ("checkpoints", "log_dir"):
        if isinstance(folder := getattr(model, setting, None), str | os.PathLike):
            setattr(model, setting, os.path.join(folder, f"{slug(name)}-{digest(name)[:6]}"))


def _takes_counts(entry: Entry) -> bool:
    return bool(entry.templates) and type(entry.model) is NGramLM and entry.model.normalized
