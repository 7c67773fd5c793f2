"""The one training loop."""

from collections.abc import Iterator
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch import nn

from seqprob.runtime.progress import progress
from seqprob.training.batches import Batches
from seqprob.training.manners import no_chatter, ordinary_signals
from seqprob.training.recipe import Recipe
from seqprob.training.seeding import seeded
from seqprob.training.task import Loss, Task
from seqprob.training.watchers import KeepBest, ShowProgress, StopOnDivergence


def fit(
    module: nn.Module,
    loss: Loss,
    train: Batches,
    valid: Batches | None,
    recipe: Recipe,
) -> list[float]:
    """Train `module` where it is, and leave it in eval mode with its best epoch's weights.

    Nothing is printed or written, and the global random generators are left as they were.

    Args:
        module: What holds the parameters.
        loss: A batch to a vector of losses. `module.training` is False on held-out batches.
        train: Iterated once an epoch. Tensors in a batch are moved to the module's device.
        valid: Held-out batches. Without them, the last epoch is kept.
        recipe: The optimiser's settings.

    Returns:
        The mean held-out loss after each epoch.

    Raises:
        DivergenceError: If the loss runs away.
    """
    device = next(module.parameters()).device
    task = Task(module, loss, recipe).train()
    with (
        no_chatter(),
        ordinary_signals(),
        seeded(recipe.seed, device),
        torch.enable_grad(),
        progress("Training", total=1) as advance,
    ):
        trainer = Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" else 1,
            plugins=[LightningEnvironment()],  # one process, even inside a SLURM or MPI job
            max_epochs=int(recipe.epochs),
            gradient_clip_val=recipe.max_gradient_norm,
            callbacks=[StopOnDivergence(), KeepBest(), ShowProgress(advance)],
            limit_val_batches=0 if valid is None else None,
            num_sanity_val_steps=0,
            inference_mode=False,
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )
        try:
            trainer.fit(task, _Loader(train), None if valid is None else _Loader(valid))
        finally:
            module.zero_grad()
            module.to(device).eval()  # Lightning moves it to the CPU when it is done
    return task.held_out_losses


class _Loader:
    """Lightning would take a list of batches for a list of loaders."""

    def __init__(self, batches: Batches) -> None:
        if not len(batches):
            raise ValueError("there are no batches")
        self._batches = batches

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._batches)
