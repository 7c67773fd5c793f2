"""Checkpoints that are written whole, load without running code, and resume only their own run."""

import json
from collections.abc import Mapping
from pathlib import Path
from time import monotonic
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from seqprob.runtime import ranks
from seqprob.runtime.files import atomic_output, check_writable

_AGREEMENT_STEPS = 32  # between the ranks' looks at the clock


class CheckpointFiles(TorchCheckpointIO):
    """Lightning's own would unpickle anything."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with atomic_output(path) as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # how torch reports a full disk
                raise OSError(f"cannot write the checkpoint {path}: {error}") from error

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        with open(path, "rb") as file:
            try:
                checkpoint = torch.load(file, "cpu", weights_only=True)
                json.loads(checkpoint["identity"]).keys()
            except Exception as error:  # the unpickler has no one class for bad input
                raise ValueError(
                    f"{path} is damaged, or is no checkpoint of seqprob's; "
                    "delete it to train from the start"
                ) from error
        return checkpoint


class SaveCheckpoints(Callback):
    """Write `path` after each epoch, and every so many `seconds` within one.

    Args:
        identity: JSON data on whatever decides the run's result.
    """

    def __init__(self, path: Path, seconds: float, identity: Mapping[str, Any]) -> None:
        self._path, self._seconds, self._saved_at = path, seconds, monotonic()
        self._identity = json.dumps(identity, default=str)

    def resumable(self) -> Path | None:
        """The checkpoint to go on from, if there is one. That of another run is refused."""
        if ranks.is_first():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            check_writable(self._path)
        saved = CheckpointFiles().load_checkpoint(self._path) if self._path.exists() else None
        ranks.require_same(saved and saved["global_step"], "checkpoint")
        if saved is None:
            return None
        ours, theirs = json.loads(self._identity), json.loads(saved["identity"])
        if differing := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
            raise ValueError(
                f"{self._path} is of a run that differs in {', '.join(differing)}; "
                "name another folder for the checkpoints, or delete it to train from the start"
            )
        return self._path

    def on_save_checkpoint(self, trainer: Trainer, task: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["identity"] = self._identity

    def on_train_batch_end(
        self, trainer: Trainer, task: Any, outputs: Any, batch: Any, index: int
    ) -> None:
        # A checkpoint holds no gradients, so none may be waiting for a step.
        if trainer.is_last_batch or (index + 1) % trainer.accumulate_grad_batches:
            return
        # A resumed run would skip a validation that is due after this batch.
        if trainer.val_check_batch and (index + 1) % trainer.val_check_batch == 0:
            return
        if ranks.world_size() == 1 or trainer.global_step % _AGREEMENT_STEPS == 0:
            due = monotonic() - self._saved_at >= self._seconds
            if ranks.add_up(torch.tensor(int(due))):
                self._save(trainer)

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        if trainer.is_last_batch or trainer.global_step == trainer.max_steps:
            self._save(trainer)

    def _save(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self._path, weights_only=False)  # with the optimiser's state
        self._saved_at = monotonic()
