"""The one LightningModule."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn

from seqprob.training.recipe import Recipe, rate_factor

Loss = Callable[[Any], Tensor]
"""A batch to a vector of losses, one for each event or token in it."""


class Task(LightningModule):
    """Lower the mean of `loss` over the parameters of `module`.

    Attributes:
        held_out_losses: The mean loss on the validation batches after each epoch.
    """

    def __init__(self, module: nn.Module, loss: Loss, recipe: Recipe) -> None:
        super().__init__()
        self.module, self.loss, self.recipe = module, loss, recipe
        self.held_out_losses: list[float] = []
        self._total, self._count = 0.0, 0

    def training_step(self, batch: Any, index: int) -> Tensor:
        return self.loss(batch).mean()

    def validation_step(self, batch: Any, index: int) -> None:
        losses = self.loss(batch)
        self._total += float(losses.cpu().sum(dtype=torch.float64))
        self._count += losses.numel()

    def on_validation_epoch_end(self) -> None:
        # Pooled: a mean of the batches' means would give small batches too much weight.
        self.held_out_losses.append(self._total / self._count)
        self._total, self._count = 0.0, 0

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        trained = [tensor for tensor in self.parameters() if tensor.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [tensor for tensor in trained if tensor.ndim > 1]},
            {"params": [tensor for tensor in trained if tensor.ndim <= 1], "weight_decay": 0.0},
        ]
        optimizer = torch.optim.AdamW(
            groups,
            lr=self.recipe.learning_rate,
            weight_decay=self.recipe.weight_decay,
            fused=True,
        )
        factor = partial(rate_factor, steps=int(self.trainer.estimated_stepping_batches))
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
