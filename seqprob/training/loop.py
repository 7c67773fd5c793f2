"""The one training loop."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import torch
from lightning.pytorch import Callback
from torch import nn

from seqprob.runtime import ranks
from seqprob.runtime.progress import progress
from seqprob.training.averaging import AverageWeights
from seqprob.training.batches import Batches
from seqprob.training.checkpoints import SaveCheckpoints
from seqprob.training.divergence import DivergenceError
from seqprob.training.loader import Loader
from seqprob.training.manners import no_chatter, ordinary_signals
from seqprob.training.recipe import Recipe
from seqprob.training.run import Run
from seqprob.training.seeding import seeded
from seqprob.training.task import Loss, Task
from seqprob.training.trainer import make_trainer
from seqprob.training.watchers import KeepBest, ShowProgress, StopOnDivergence

# The Trainer options that change what a run learns.
_DECISIVE = (
    "max_",
    "limit_",
    "gradient_",
    "accumulate_",
    "overfit_",
    "precision",
    "val_",
    "check_",
)


def fit(
    module: nn.Module,
    loss: Loss,
    train: Batches,
    valid: Batches | None,
    recipe: Recipe,
    run: Run | None = None,
    identity: Mapping[str, Any] | None = None,
    on_best: Callable[[list[float]], None] | None = None,
) -> list[float]:
    """Train `module` where it is, and leave it in eval mode with its best epoch's weights.

    Nothing is printed, nothing is written unless `run` says so, and the global random generators
    are left as they were. Inside `distributed()` the ranks train together by DDP: each makes this
    call with all the batches, and each ends with the same weights and losses.

    Args:
        module: What holds the parameters.
        loss: A batch to a vector of losses. `module.training` is False on held-out batches.
        train: Iterated once an epoch. Tensors in a batch are moved to the module's device.
        valid: Held-out batches. Without them, the last epoch is kept.
        recipe: The optimiser's settings.
        run: Checkpoints, logs and Lightning's options.
        identity: JSON data that tells these batches and this loss from others. A checkpoint is
            resumed only if it has the same, and the same recipe and shapes.
        on_best: Called with the held-out losses so far while the module has its best weights yet.

    Returns:
        The mean held-out loss after each epoch.

    Raises:
        DivergenceError: If the loss runs away. The module still gets its best epoch's weights.
    """
    device, run = next(module.parameters()).device, run or Run()
    task = Task(module, loss, recipe).train()
    loader = Loader(train, recipe.seed, task.position)
    held_out: Batches = [] if valid is None else Loader(valid, recipe.seed)
    identity = {**asdict(recipe), **_sizes(module, loader, held_out, run), **(identity or {})}
    ranks.require_same(identity, "training text and settings")
    best, averages = KeepBest(on_best), AverageWeights(recipe.averaging)
    callbacks: list[Callback] = [StopOnDivergence(), best, *[averages] * bool(recipe.averaging)]
    if (path := run.checkpoint_path("last.ckpt")) is not None:
        callbacks.append(checkpoints := SaveCheckpoints(path, run.checkpoint_seconds, identity))
        path = checkpoints.resumable()
    with (
        no_chatter(),
        ordinary_signals(),
        seeded(recipe.seed, device),
        torch.enable_grad(),
        progress("Training", total=1) as advance,
    ):
        callbacks.append(ShowProgress(advance))
        trainer = make_trainer(device, recipe, run, callbacks, len(loader))
        try:
            trainer.fit(task, loader, held_out, ckpt_path=path)
            averages.swap(module)
        except DivergenceError:
            _restore(module, best)
            raise
        finally:
            module.zero_grad()
            module.to(device).eval()  # Lightning moves it to the CPU when it is done
    _restore(module, best)
    return task.held_out_losses


def _restore(module: nn.Module, best: KeepBest) -> None:
    if best.weights:
        module.load_state_dict(best.weights)


def _sizes(module: nn.Module, train: Batches, valid: Batches, run: Run) -> dict[str, Any]:
    return {
        "the parameters' shapes": [list(tensor.shape) for tensor in module.parameters()],
        "the number of batches": [len(train), len(valid)],
        "trainer": {
            name: value
            for name, value in (run.trainer or {}).items()
            if name.startswith(_DECISIVE) and name != "max_time"
        },
    }
