"""The main job: fit models to one text, score them with one evaluator, and rank them."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import fmean
from typing import Any

from seqprob.contracts import Tagger
from seqprob.data import CorpusSource
from seqprob.experiments import outputs
from seqprob.experiments.config import find_experiment, read_experiment
from seqprob.experiments.entries import Entry
from seqprob.experiments.fitting import Fitter
from seqprob.experiments.measuring import Measurement, measure_language_model, measure_tagger
from seqprob.experiments.options import Options
from seqprob.experiments.planning import plan
from seqprob.experiments.ranking import rank
from seqprob.experiments.results import Comparison
from seqprob.experiments.rows import Row
from seqprob.experiments.splits import Splits
from seqprob.experiments.store import Fit, Store
from seqprob.models.saved import SavedModel
from seqprob.runtime.devices import resolve_device
from seqprob.runtime.files import PathLike
from seqprob.runtime.ranks import alone

_SAMPLE_TOKENS = {"characters": 160}
_SAMPLE_WORDS = 30


def compare(
    train: CorpusSource | None = None,
    valid: CorpusSource | None = None,
    test: CorpusSource | None = None,
    models: Any = None,
    *,
    experiment: PathLike | None = None,
    **options: Any,
) -> Comparison:
    """Fit a copy of each unfitted model, measure all of them on the test text, and rank them.

    A model that fails gets a warning and a row that says why. The others go on.

    Args:
        train: The training text, or the path of an experiment file.
        valid: Held-out text for the fits.
        test: The text to measure on.
        models: By name: models, paths of saved ones, or entries as in an experiment file.
        experiment: A YAML file of options, or the name of a shipped one. Arguments override it.
        options: See `seqprob.experiments.Options`, which has the defaults of all these too.
    """
    if isinstance(train, str | os.PathLike) and not os.path.isdir(train) and find_experiment(train):
        if experiment is not None:
            raise ValueError(f"{train} and {experiment} are both experiments; give one")
        experiment, train = train, None
    given = {"train": train, "valid": valid, "test": test, "models": models}
    settings = {} if experiment is None else read_experiment(experiment)
    settings |= {name: value for name, value in given.items() if value is not None}
    with _each_warning_once(), alone():
        return _run(Options.of(settings | options))


def _run(options: Options) -> Comparison:
    device = resolve_device(options.device)
    entries, splits, tagging = plan(options)
    folder = None if options.output is None else outputs.prepare(options.output, options)
    store = None if folder is None else Store(folder / "models")
    rows = [Row(entry.name, entry) for entry in entries if entry.listed]

    fitter = Fitter(entries, splits, device, store)
    failures = []
    for row in sorted(rows, key=lambda row: row.entry.error is None):  # known failures first
        if not getattr(row.entry.model, "normalized", True) and not tagging:
            row.unranked = "its scores do not sum to 1, so it has no perplexity"
            continue
        try:
            _fill(row, fitter.fit(row.entry), splits, tagging)
        except Exception as error:
            row.error = _reason(error)
            failures.append(error)
            if not all(other.error or other.entry.error for other in rows):
                warnings.warn(f"{row.name} failed: {row.error}", stacklevel=3)
    if not any(row.measurement for row in rows):
        message = "; ".join(f"{row.name}: {row.error or row.unranked}" for row in rows[:3])
        raise ValueError(message) from (failures[0] if failures else None)
    shared = [row.measurement for row in rows if fitter.shares_vocabulary(row.entry)]
    metric, units = rank(rows, splits.test, next((m.scale for m in shared if m), None))

    for share in options.curve_shares:
        fitter = Fitter(entries, splits, device, store, share)
        _add_curve_points(rows, fitter, tagging)
    result = Comparison(rows, metric, units, splits, entries)
    if folder is not None:
        result.save(folder)
    return result


def _fill(row: Row, fits: list[Fit], splits: Splits, tagging: bool) -> None:
    model = fits[0].model
    row.kind, row.size_bytes = type(model).__name__, getattr(model, "size_bytes", None)
    if isinstance(model, SavedModel):
        row.kind, row.settings = model.kind(), model.settings()
    row.vocabulary_size = len(model.vocabulary)
    row.path, row.reused = fits[0].path, all(fit.reused for fit in fits)
    if fits[0].seconds is not None:
        row.fit_seconds = fmean(fit.seconds or 0 for fit in fits)
    row.measurement = _measure(row.entry, fits, splits, tagging)
    if splits.options.keep_models:
        row.model = model
    if splits.options.samples and not tagging:
        from seqprob.decoding import generate

        longest = _SAMPLE_TOKENS.get(model.vocabulary.tokenizer.kind, _SAMPLE_WORDS)
        seed = splits.options.seed or 0
        try:
            row.samples = generate(model, splits.options.samples, max_length=longest, seed=seed)
        except Exception as error:
            warnings.warn(f"{row.name} gives no samples: {_reason(error)}", stacklevel=4)


def _measure(entry: Entry, fits: list[Fit], splits: Splits, tagging: bool) -> Measurement:
    models = [fit.model for fit in fits]
    if tagging and isinstance(models[0], Tagger):
        return measure_tagger(models, splits)
    return measure_language_model(models, splits, entry.protocol)


def _add_curve_points(rows: Sequence[Row], fitter: Fitter, tagging: bool) -> None:
    if (train := fitter.train) is None:
        return
    for row in rows:
        if row.rank and fitter.learns(row.entry):
            try:
                report = row.report
                if fitter.share < 1:
                    fits = fitter.fit(row.entry)
                    report = _measure(row.entry, fits, fitter.splits, tagging).report
                row.curve.append((train.token_count + len(train) * (not tagging), report))
            except Exception as error:
                place = f"{row.name} failed on {fitter.share * 100:g}% of the text"
                warnings.warn(f"{place}: {_reason(error)}", stacklevel=4)


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    text = " ".join(str(error).split())
    return text if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: {text}"


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """A sweep would repeat a warning about the text for every row."""
    seen, show = set(), warnings.showwarning

    def show_new(message: Warning | str, *details: Any) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            show(message, *details)

    warnings.showwarning = show_new  # type: ignore[assignment]
    try:
        yield
    finally:
        warnings.showwarning = show
