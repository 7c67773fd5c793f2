"""Where a training run writes, and what it tells Lightning."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqprob.runtime.checks import check_number
from seqprob.runtime.files import PathLike

_LOG_FORMATS = ("csv", "tensorboard")


@dataclass(frozen=True)
class Run:
    """The options of one run, which are no part of the model that it trains.

    Attributes:
        checkpoints: A folder for `last.ckpt`. A run that finds the file there goes on from it.
        log_dir: A folder for the losses and the learning rate. Each start adds a `version_N`.
        log_format: "csv" or "tensorboard".
        trainer: Arguments of Lightning's `Trainer`. Callbacks and plugins join the loop's own.
        checkpoint_seconds: The time between checkpoints within an epoch. Each epoch ends with one.
    """

    checkpoints: PathLike | None = None
    log_dir: PathLike | None = None
    log_format: str = "csv"
    trainer: Mapping[str, Any] | None = None
    checkpoint_seconds: float = 300.0

    def __post_init__(self) -> None:
        for name, folder in (("checkpoints", self.checkpoints), ("log_dir", self.log_dir)):
            named = isinstance(folder, str | os.PathLike) and os.fspath(folder)
            if folder is not None and (not named or "://" in named):
                raise ValueError(f"{name} must name a local folder, not {folder!r}")
        if self.log_format not in _LOG_FORMATS:
            raise ValueError(f"log_format must be csv or tensorboard, not {self.log_format!r}")
        if not isinstance(self.trainer, Mapping | None):
            raise ValueError(f"trainer must map Trainer arguments to values, not {self.trainer!r}")
        check_number("checkpoint_seconds", self.checkpoint_seconds, 0, closed=True)

    def checkpoint_path(self, name: str) -> Path | None:
        return None if self.checkpoints is None else Path(self.checkpoints).expanduser() / name
