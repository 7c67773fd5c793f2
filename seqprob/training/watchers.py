"""The callbacks that every run has."""

import math
from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor

from seqprob.training.task import Task

_CHECK_STEPS = 32  # reading a loss waits for the device


class DivergenceError(ValueError):
    """The loss became NaN or infinite, or grew far beyond where it began."""


class StopOnDivergence(Callback):
    """Compare the mean loss of the latest steps with that of the untrained module."""

    def __init__(self) -> None:
        self._recent: list[Tensor] = []
        self._first: float | None = None

    def on_train_batch_end(self, trainer: Trainer, task: Any, outputs: Any, *_: Any) -> None:
        self._recent.append(outputs["loss"].detach())
        if self._first is None:
            self._first = float(self._recent[0])
        if len(self._recent) == _CHECK_STEPS or trainer.is_last_batch:
            loss = float(torch.stack(self._recent).mean())
            self._recent.clear()
            self._require(math.isfinite(loss) and loss < 3 * abs(self._first) + 5, task, loss)

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        self._require(math.isfinite(task.held_out_losses[-1]), task, task.held_out_losses[-1])

    def _require(self, healthy: bool, task: Task, loss: float) -> None:
        if not healthy:
            raise DivergenceError(
                f"training diverged in epoch {task.current_epoch + 1}: the loss went from "
                f"{self._first:.3g} to {loss:.3g}; try a learning_rate below "
                f"{task.recipe.learning_rate:g}"
            )


class KeepBest(Callback):
    """End the run with the weights of the epoch whose held-out loss was lowest."""

    def __init__(self) -> None:
        self._best: dict[str, Tensor] = {}

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        if task.held_out_losses[-1] == min(task.held_out_losses):
            state = task.module.state_dict()
            self._best = {name: tensor.to("cpu", copy=True) for name, tensor in state.items()}

    def on_train_end(self, trainer: Trainer, task: Any) -> None:
        if self._best:
            task.module.load_state_dict(self._best)


class ShowProgress(Callback):
    """Advance a bar whose total is 1."""

    def __init__(self, advance: Callable[[float], None]) -> None:
        self._advance = advance

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self._advance(1 / (trainer.num_training_batches * (trainer.max_epochs or 1)))
