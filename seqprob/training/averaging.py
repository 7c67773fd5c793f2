"""Averaging the weights along a run (Polyak and Juditsky 1992)."""

from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor, nn


class AverageWeights(Callback):
    """Keep a moving average of the parameters over about `epochs`, and validate with it."""

    def __init__(self, epochs: float) -> None:
        self._epochs = epochs
        self._averages: list[Tensor] = []

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        self._averages = [average.to(task.device) for average in self._averages]

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, task: Any, *_: Any) -> None:
        parameters = list(task.parameters())
        if not self._averages:
            self._averages = [tensor.clone() for tensor in parameters]
        # The span grows with the run, so that the untrained weights are soon forgotten.
        span = min(self._epochs * trainer.num_training_batches, trainer.global_step / 10)
        torch._foreach_lerp_(self._averages, parameters, 1 / max(span, 1))

    def on_validation_start(self, trainer: Trainer, task: Any) -> None:
        self.swap(task)

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        self.swap(task)

    @torch.no_grad()
    def swap(self, module: nn.Module) -> None:
        """Exchange the parameters with their averages, if there are any yet."""
        for average, tensor in zip(self._averages, module.parameters(), strict=False):
            held = tensor.clone()
            tensor.copy_(average)
            average.copy_(held)

    def state_dict(self) -> dict[str, Any]:
        return {"averages": self._averages}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._averages = state_dict["averages"]
