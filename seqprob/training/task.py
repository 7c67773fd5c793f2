"""The one LightningModule."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.plugins import Precision
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn

from seqprob.runtime import ranks
from seqprob.training.loader import IDLE
from seqprob.training.recipe import Recipe, rate_factor
from seqprob.training.seeding import reseed

Loss = Callable[[Any], Tensor]
"""A batch to a vector of losses, one for each event or token in it.

One that carries tensors from a batch to the next keeps them in the attribute `carried`, which
checkpoints then hold.
"""


class Task(LightningModule):
    """Lower the mean of `loss`, pooled over the ranks, by the parameters of `module`.

    Attributes:
        held_out_losses: The mean loss on the validation batches after each epoch.
    """

    def __init__(self, module: nn.Module, loss: Loss, recipe: Recipe) -> None:
        super().__init__()
        self.module, self.loss, self.recipe = module, loss, recipe
        self.held_out_losses: list[float] = []
        self._held_out = torch.zeros(2, dtype=torch.float64)  # their sum and their number
        self._reached = (0, 0)

    def position(self) -> tuple[int, int]:
        """The epoch, and how many of its batches have been trained on."""
        epoch, taken = self._reached
        return self.current_epoch, taken if epoch == self.current_epoch else 0

    def training_step(self, batch: Any, index: int) -> Tensor:
        self._reached = (self.current_epoch, index + 1)
        reseed(self.device, self.recipe.seed, self.current_epoch, index, ranks.rank())
        loss = self.loss(batch).mean() if ranks.world_size() == 1 else self._share_of_loss(batch)
        if self.trainer.loggers:
            self.log("loss", ranks.add_up(loss.detach()) / ranks.world_size())
            self.log("learning_rate", self.trainer.optimizers[0].param_groups[0]["lr"])
        return loss

    def _share_of_loss(self, batch: Any) -> Tensor:
        """What gives the mean over all ranks' events, once DDP has averaged over the ranks."""
        losses = torch.zeros(0, device=self.device) if batch is IDLE else self.loss(batch)
        count = int(ranks.add_up(torch.tensor(losses.numel())))
        # DDP waits for a gradient of every parameter from every rank.
        if batch is IDLE:
            return torch.stack([p.flatten()[:0].sum() for p in self.parameters()]).sum()
        return losses.sum() * (ranks.world_size() / count)

    def validation_step(self, batch: Any, index: int) -> None:
        if batch is not IDLE:
            losses = self.loss(batch).cpu()
            self._held_out[0] += losses.sum(dtype=torch.float64)
            self._held_out[1] += losses.numel()

    def on_validation_epoch_end(self) -> None:
        # Pooled: a mean of the batches' means would give small batches too much weight.
        total, count = ranks.add_up(self._held_out).clone()
        self._held_out.zero_()
        if not self.trainer.sanity_checking:
            self.held_out_losses.append(float(total / count))
            self.log("held_out_loss", self.held_out_losses[-1])

    def on_train_batch_end(self, *_: Any) -> None:
        # Lightning would not judge last steps that fall between two validations.
        if self.global_step == self.trainer.estimated_stepping_batches:
            self.trainer.should_stop, self.trainer.check_val_every_n_epoch = True, 1

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        carried = [part.cpu() for part in getattr(self.loss, "carried", ())]
        checkpoint["task"] = {
            "held_out_losses": self.held_out_losses,
            "reached": self._reached,
            "carried": ranks.gather(carried),
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = checkpoint["task"]
        self.held_out_losses, self._reached = saved["held_out_losses"], saved["reached"]
        if hasattr(self.loss, "carried") and len(saved["carried"]) == ranks.world_size():
            self.loss.carried = tuple(saved["carried"][ranks.rank()])

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        # Lightning's mixed precision refuses a fused optimiser even where no loss is scaled.
        plugin, algorithm = self.trainer.precision_plugin, gradient_clip_algorithm or "norm"
        Precision.clip_gradients(plugin, optimizer, gradient_clip_val or 0, algorithm)  # type: ignore[arg-type]

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        rate, decay = float(self.recipe.learning_rate), float(self.recipe.weight_decay)
        optimizer = torch.optim.AdamW(
            [
                {"params": tensors, "lr": rate * scale, "weight_decay": decay / scale * decays}
                for (scale, decays), tensors in _parameter_groups(self.module).items()
            ],
            # A fused step undoes float16's loss scaling itself, which is too late for clipping.
            fused=True if getattr(self.trainer.precision_plugin, "scaler", None) is None else None,
        )
        factor = partial(rate_factor, steps=int(self.trainer.estimated_stepping_batches))
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def _parameter_groups(module: nn.Module) -> dict[tuple[float, bool], list[Tensor]]:
    """The trained parameters, by their innermost `rate_scale` and by whether they decay."""
    scales = {
        tensor: float(scale)
        for part in module.modules()
        if (scale := getattr(part, "rate_scale", None)) is not None
        for tensor in part.parameters()
    }
    groups: dict[tuple[float, bool], list[Tensor]] = {}
    for tensor in module.parameters():
        if tensor.requires_grad:
            groups.setdefault((scales.get(tensor, 1.0), tensor.ndim > 1), []).append(tensor)
    return groups
