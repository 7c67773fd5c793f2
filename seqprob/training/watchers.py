"""The callbacks that every run has."""

import math
from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor

from seqprob.runtime import ranks
from seqprob.training.divergence import DivergenceError
from seqprob.training.task import Task

_CHECK_STEPS = 32  # reading a loss waits for the device


class StopOnDivergence(Callback):
    """Compare the mean loss of the latest steps with that of the untrained module."""

    def __init__(self) -> None:
        self._recent: list[Tensor] = []
        self._first: float | None = None

    def on_train_batch_end(self, trainer: Trainer, task: Any, outputs: Any, *_: Any) -> None:
        self._recent.append(outputs["loss"].detach())
        if self._first is None:
            self._first = self._recent_mean()
        if len(self._recent) == _CHECK_STEPS or trainer.is_last_batch:
            self._check_recent(task)

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        if not trainer.sanity_checking and not math.isfinite(task.held_out_losses[-1]):
            self._stop(task, task.held_out_losses.pop())

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        if self._recent:  # the epoch was cut short
            self._check_recent(task)

    def _recent_mean(self) -> float:
        return float(ranks.add_up(torch.stack(self._recent).mean().cpu())) / ranks.world_size()

    def _check_recent(self, task: Task) -> None:
        loss = self._recent_mean()
        self._recent.clear()
        if not (math.isfinite(loss) and loss < 3 * abs(self._first or 0) + 5):
            self._stop(task, loss)

    def _stop(self, task: Task, loss: float) -> None:
        kept = bool(task.held_out_losses)
        raise DivergenceError(
            f"training diverged in epoch {task.current_epoch + 1}: the loss went from "
            f"{self._first:.3g} to {loss:.3g}; try a learning_rate below "
            f"{task.recipe.learning_rate:g}" + "; the best epoch so far is kept" * kept,
            kept,
        )

    def state_dict(self) -> dict[str, Any]:
        return {"first": self._first}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._first = state_dict["first"]


class KeepBest(Callback):
    """Copy the weights whose held-out loss is lowest, and stop once patience runs out.

    Attributes:
        weights: The module's best `state_dict`; empty until there is one.
    """

    def __init__(self, on_best: Callable[[list[float]], None] | None) -> None:
        self.weights: dict[str, Tensor] = {}
        self._on_best = on_best

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        self._stop_if_stale(trainer, task)

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        losses = task.held_out_losses
        if not trainer.sanity_checking and losses[-1] == min(losses):
            self.weights.clear()  # first, so that there are never two copies
            state = task.module.state_dict()
            self.weights = {name: tensor.to("cpu", copy=True) for name, tensor in state.items()}
            if self._on_best is not None:
                self._on_best(losses)
        self._stop_if_stale(trainer, task)

    def _stop_if_stale(self, trainer: Trainer, task: Task) -> None:
        losses = task.held_out_losses
        if losses and 0 < task.recipe.patience < len(losses) - losses.index(min(losses)):
            trainer.should_stop = True

    def state_dict(self) -> dict[str, Any]:
        return self.weights

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.weights = state_dict


class ShowProgress(Callback):
    """Advance a bar whose total is 1."""

    def __init__(self, advance: Callable[[float], None]) -> None:
        self._advance, self._shown = advance, 0.0

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        done = trainer.global_step / trainer.estimated_stepping_batches
        self._advance(done - self._shown)
        self._shown = done
