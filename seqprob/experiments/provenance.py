"""What it takes to repeat an experiment: its settings in full, the versions and the checksums."""

import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import torch

from seqprob.data import Tokenizer
from seqprob.experiments.entries import Entry
from seqprob.experiments.fingerprints import corpus_digest, file_digest, package_version
from seqprob.experiments.splits import Splits, as_files
from seqprob.models.saved import SavedModel
from seqprob.runtime.devices import resolve_device

_PACKAGES = ("seqprob", "torch", "numpy", "numba", "lightning", "triton", "transformers")
_SPLITS = ("train", "valid", "test")


def provenance(splits: Splits, entries: Sequence[Entry]) -> dict[str, Any]:
    options, device = splits.options, resolve_device(splits.options.device)
    sources = [as_files(getattr(options, split), options) for split in _SPLITS]
    named: list[Any] = [file for source in sources if source for file in source.files]
    named += [options.vocabulary, options.tokenizer, options.tag_map]
    named += [entry.spec.get("load") for entry in entries]
    paths = [os.fspath(name) for name in named if isinstance(name, str | os.PathLike)]
    versions = {name: package_version(name) for name in _PACKAGES}
    return {
        "versions": {
            "python": platform.python_version(),
            **{name: version for name, version in versions.items() if version},
        },
        "platform": platform.platform(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else str(device),
        "threads": torch.get_num_threads(),
        "files_sha256": {
            path: file_digest(path) for path in paths if os.path.isfile(os.path.expanduser(path))
        },
        "splits": {
            split: {
                "sentences": len(text),
                "words": text.token_count,
                "sha256": corpus_digest(text),
            }
            for split in _SPLITS
            if (text := getattr(splits, split)) is not None
        },
    }


def resolved_config(splits: Splits, entries: Sequence[Entry]) -> dict[str, Any]:
    """An experiment file with the defaults filled in and a line for each row of a sweep.

    What Python gave as an object, such as a list of sentences, appears only as its type.
    """
    options = splits.options
    config = {field.name: getattr(options, field.name) for field in fields(options)}
    for name in ("models", "output", "keep_models", "seeds"):
        del config[name]
    for split in _SPLITS:
        if files := as_files(config[split], options):
            config[split] = files.files[0] if len(files.files) == 1 else files.files
        elif config[split] is not None:
            config[split] = _type_name(config[split])
    tokenizer = splits.tokenizer
    if not tokenizer.definition:
        config |= {"tokenizer": tokenizer.kind, "lowercase": tokenizer.lowercase}
        config["no_nfc"] = not tokenizer.nfc
    if not any(entry.templates for entry in entries):  # these would be imposed on ARPA files
        config |= {name: getattr(options, name) for name in ("tokenizer", "lowercase", "no_nfc")}
    config["device"] = str(resolve_device(options.device))
    return plain(config | {"models": {entry.name: _resolved(entry) for entry in entries}})


def _resolved(entry: Entry) -> dict[str, Any]:
    spec, model = dict(entry.spec), entry.model
    if entry.templates:
        defaults = model.settings()
        if model._tokenizer is not None:
            defaults["tokenizer"] = model._tokenizer
        spec["init_args"] = defaults | spec["init_args"]
    elif isinstance(model, SavedModel) and "load" not in spec:
        spec["init_args"] = model.settings()
    return spec


def plain(value: Any) -> Any:
    """What both JSON and YAML can hold."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(plain, value))
    if isinstance(value, Tokenizer) and not value.definition:
        settings = {"kind": value.kind, "lowercase": value.lowercase, "nfc": value.nfc}
        return {"class_path": "seqprob.Tokenizer", "init_args": settings}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    return value if type(value) in (str, int, float, bool, type(None)) else _type_name(value)


def _type_name(value: object) -> str:
    return f"<{type(value).__name__}>"
