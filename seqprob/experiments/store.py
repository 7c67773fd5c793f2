"""Finished fits on disk, so that an interrupted or extended experiment repeats none."""

import json
import re
import shutil
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import torch

from seqprob.models.loading import load
from seqprob.runtime.files import atomic_output


class Fit(NamedTuple):
    """A fitted model.

    Attributes:
        seconds: What fitting took; None if the model came fitted, or its fit was resumed.
        key: The digest of its data and settings, if it can be reused.
        path: Where the store has it.
    """

    model: Any
    seconds: float | None = None
    key: str | None = None
    path: Path | None = None
    reused: bool = False


def slug(name: str) -> str:
    """A file name, which is unique only with a digest after it."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower())[:60].strip("-") or "model"


class Store:
    """A folder of `NAME-KEY.safetensors`, each with a `KEY.json` that is written after it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def find(self, key: str, device: torch.device) -> Fit | None:
        try:
            record = json.loads(self._record(key).read_bytes())
            path = self.folder / Path(record["file"]).name
            return Fit(load(path, device), record["fit_seconds"], key, path, reused=True)
        except (OSError, ValueError, LookupError, TypeError):  # absent or damaged: fit again
            return None

    def add(self, name: str, fit: Fit) -> Fit:
        path = self.folder / f"{slug(name)}{f'-{fit.key[:16]}' if fit.key else ''}.safetensors"
        try:
            self.folder.mkdir(exist_ok=True)
            fit.model.save(path)
            if fit.key:
                with atomic_output(self._record(fit.key)) as file:
                    record = {"file": path.name, "fit_seconds": fit.seconds}
                    file.write(json.dumps(record).encode())
                shutil.rmtree(self.checkpoints(fit.key), ignore_errors=True)
        except (OSError, ValueError, TypeError) as error:  # its figures are still wanted
            warnings.warn(f"{name} could not be saved: {error}", stacklevel=2)
            return fit
        return fit._replace(path=path)

    def checkpoints(self, key: str) -> Path:
        """Where a long fit keeps its progress until `add` has the finished model."""
        return self.folder / f"{key[:16]}.unfinished"

    def _record(self, key: str) -> Path:
        return self.folder / f"{key[:16]}.json"
