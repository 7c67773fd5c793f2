"""The models of an experiment, however they were given, as one list of things to fit or open."""

import copy
import inspect
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from seqprob.contracts import LanguageModel, Tagger
from seqprob.evaluation.scoring import Protocol, check_protocol
from seqprob.experiments import classes, sweeps
from seqprob.experiments.options import Options, check_keys
from seqprob.models.saved import SavedModel, is_unfitted
from seqprob.runtime.checks import check_integer, check_seed

_SOURCES = ("class_path", "load", "mix", "model")
_KEYS = [*_SOURCES, "init_args", "sweep", "seeds", "protocol", "listed"]


@dataclass
class Entry:
    """One row before any work. It has `templates`, a `ready` model, `components` or an `error`.

    Attributes:
        group: The name that the user gave, which all the rows of a sweep share.
        swept: This row's values of the swept settings.
        spec: The row as an experiment file would give it.
        templates: Unfitted models, one for each seed.
        components: The names of the rows that it mixes.
    """

    name: str
    group: str
    swept: dict[str, Any]
    spec: dict[str, Any]
    protocol: Protocol
    listed: bool
    templates: list[Any] = field(default_factory=list)
    ready: Any = None
    components: list[str] = field(default_factory=list)
    error: Exception | None = None

    @property
    def model(self) -> Any:
        """What shows the row's kind, or None."""
        return self.templates[0] if self.templates else self.ready


def make_entries(models: Any, options: Options) -> list[Entry]:
    """A mistake in the description raises. A model that refuses its settings gets an `error`."""
    entries: list[Entry] = []
    for group, given in named(models).items():
        try:
            entries += _expand(group, given, options)
        except ValueError as error:
            raise ValueError(f"model {group}: {error}") from error
    names = Counter(entry.name for entry in entries)
    if twice := next((name for name, count in names.items() if count > 1), None):
        raise ValueError(f"two models have the name {twice!r}")
    if not any(entry.listed for entry in entries):
        raise ValueError("there are no models to compare")
    _link_mixtures(entries)
    return entries


def named(models: Any) -> dict[str, Any]:
    """A mapping, a list or a single model, by name."""
    if isinstance(models, Mapping):
        return {str(name): model for name, model in models.items()}
    is_one = isinstance(models, str) or not isinstance(models, Iterable)
    result = {}
    for number, model in enumerate([models] if is_one else models, 1):
        kind = (model if isinstance(model, type) else type(model)).__name__
        if isinstance(model, Mapping):
            kind = str(model.get("class_path", "model")).rpartition(".")[2]
        name = os.fspath(model) if isinstance(model, str | os.PathLike) else f"{number}. {kind}"
        result[name] = model
    return result


def _expand(group: str, given: Any, options: Options) -> Iterator[Entry]:
    if not isinstance(given, Mapping):
        key = "load" if isinstance(given, str | os.PathLike) else "model"
        given = {key: given() if isinstance(given, type) else given}
    check_keys(given, _KEYS, "key")
    if sum(key in given for key in _SOURCES) != 1:
        raise ValueError("give one of class_path, load and mix")
    protocol, listed = given.get("protocol", options.protocol), given.get("listed", True)
    check_protocol(protocol)
    arguments = given.get("init_args") or {}
    if not isinstance(arguments, Mapping) or not isinstance(listed, bool):
        raise ValueError("init_args must be a mapping, and listed true or false")
    for chosen in sweeps.combinations(given.get("sweep") or {}):
        spec = {key: value for key, value in given.items() if key != "sweep"}
        spec |= {"init_args": sweeps.with_settings(arguments, chosen), "protocol": protocol}
        entry = Entry(sweeps.row_name(group, chosen), group, chosen, spec, protocol, listed)
        if "class_path" in spec:
            _construct(entry)
        elif "model" in spec:
            _adopt(entry)
        elif "load" in spec:
            check_keys(spec["init_args"], ["tokenizer", "vocabulary", "encoding"], "ARPA setting")
        yield from _parts_as_rows(entry, options)
        _seed(entry, options)
        yield entry


def _parts_as_rows(entry: Entry, options: Options) -> list[Entry]:
    """Make a `mix` of a mixture whose models are fitted or cut text in their own way.

    They could not take the shared vocabulary, and unlisted rows need not.
    """
    if not entry.templates or (mixture := entry.model).kind() != "MixtureLM":
        return []
    parts = [part for part in mixture.modules() if isinstance(part, LanguageModel)]
    own = [not is_unfitted(part) or bool(part._fixed or part._tokenizer) for part in parts]
    if own[0] or not any(own):
        return []
    rows: list[Entry] = []
    spec = entry.spec
    seeds = {"seeds": spec.pop("seeds")} if "seeds" in spec and _seeded_parts(mixture) else {}
    written = spec["init_args"].get("models") or mixture.models
    for number, (given, part) in enumerate(zip(written, mixture.models, strict=True), 1):
        given = dict(given) if isinstance(given, Mapping) else {"model": given}
        given |= {"listed": False, "protocol": entry.protocol}
        given |= seeds if _seeded_parts(part) else {}
        rows += _expand(f"{entry.name}, part {number}", given, options)
    del spec["class_path"]
    arguments = {name: value for name, value in mixture.settings().items() if name != "models"}
    spec |= {"mix": [row.name for row in rows if row.name not in _mixed_in(rows)]}
    spec["init_args"], entry.templates = arguments, []
    return rows


def _mixed_in(entries: list[Entry]) -> list[str]:
    return [name for entry in entries for name in entry.spec.get("mix", ())]


def _construct(entry: Entry) -> None:
    kind, arguments = classes.find_class(entry.spec["class_path"]), entry.spec["init_args"]
    if not (issubclass(kind, SavedModel) and issubclass(kind, LanguageModel | Tagger)):
        raise ValueError(f"{kind.__name__} is not a language model or tagger that can be fitted")
    classes.check_arguments(kind, arguments)
    if "protocol" in inspect.signature(kind).parameters:
        arguments.setdefault("protocol", entry.protocol)
    try:
        entry.templates = [kind(**classes.build(arguments))]
    except Exception as error:
        entry.error = error


def _adopt(entry: Entry) -> None:
    model = entry.spec.pop("model")
    if not isinstance(model, LanguageModel | Tagger):
        raise ValueError(f"a {type(model).__name__} is neither a language model nor a tagger")
    if entry.spec["init_args"]:
        raise ValueError("to set or sweep settings, give a class_path in place of a model")
    entry.spec = {"class_path": classes.class_path(type(model)), **entry.spec}
    if is_unfitted(model):
        # Fitted parts of a mixture may be large, and a fit leaves them as they are.
        entry.templates = [copy.deepcopy(model, {id(part): part for part in fitted_parts(model)})]
    else:
        entry.ready = model


def fitted_parts(model: Any) -> list[SavedModel]:
    """The model, if it is fitted, and the fitted models that it holds."""
    parts = model.modules() if isinstance(model, nn.Module) else []
    return [part for part in parts if isinstance(part, SavedModel) and not is_unfitted(part)]


def _seed(entry: Entry, options: Options) -> None:
    """Give the entry a template for each seed."""
    if not entry.templates or not (parts := _seeded_parts(entry.model)):
        if "seeds" in entry.spec and entry.error is None:
            raise ValueError("it has no seed, so it cannot be averaged over seeds")
        return
    first = parts[0].seed if options.seed is None or "seed" in entry.swept else options.seed
    seeds = entry.spec.get("seeds", None if "seed" in entry.swept else options.seeds)
    if seeds is None and first == parts[0].seed:
        return
    if not isinstance(seeds, list | tuple | range):
        check_integer("seeds", count := 1 if seeds is None else seeds, 1, 1000)
        seeds = range(first, first + count)
    for seed in seeds:
        check_seed(seed, "a seed")
    if not seeds or len(set(seeds)) < len(seeds):
        raise ValueError(f"seeds must be different numbers, not {seeds}")
    entry.spec["seeds"] = list(seeds)
    entry.templates = [copy.deepcopy(entry.model) for _ in seeds]
    for template, seed in zip(entry.templates, seeds, strict=True):
        for part in _seeded_parts(template):
            part.seed = seed


def _seeded_parts(model: Any) -> list[Any]:
    return [part for part in model.modules() if is_unfitted(part) and hasattr(part, "seed")]


def _link_mixtures(entries: list[Entry]) -> None:
    by_name = {entry.name: entry for entry in entries}
    mixtures = [entry for entry in entries if "mix" in entry.spec]
    for entry in mixtures:
        from seqprob.models.mixture import MixtureLM

        classes.check_arguments(MixtureLM, entry.spec["init_args"])
        if not isinstance(entry.spec["mix"], list | tuple) or not entry.spec["mix"]:
            raise ValueError(f"model {entry.name}: mix must be a list of other models' names")
        for name in map(str, entry.spec["mix"]):
            check_keys([name], [*{other.group for other in entries}, *by_name], "model")
            entry.components += [e.name for e in entries if name in (e.name, e.group)]
        entry.spec["mix"] = entry.components = list(dict.fromkeys(entry.components))

    def check_acyclic(name: str, inside: tuple[str, ...]) -> None:
        if name in inside:
            raise ValueError(f"the mixture {name} contains itself")
        for component in by_name[name].components:
            check_acyclic(component, (*inside, name))

    for entry in mixtures:
        check_acyclic(entry.name, ())
