"""A Lightning `Trainer` for the module's own device and the ranks that are already running."""

import inspect
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger
from lightning.pytorch.plugins import CheckpointIO
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from seqprob.runtime import ranks
from seqprob.training.checkpoints import CheckpointFiles
from seqprob.training.recipe import Recipe
from seqprob.training.run import Run

_LOG_STEPS = 50


def make_trainer(
    device: torch.device, recipe: Recipe, run: Run, callbacks: list[Callback], steps: int
) -> Trainer:
    """The loop's settings for epochs of `steps`, overridden by `run.trainer`."""
    given = dict(run.trainer or {})
    if unknown := given.keys() - inspect.signature(Trainer).parameters.keys():
        raise ValueError(f"Lightning's Trainer has no option {', '.join(map(repr, unknown))}")
    callbacks = [*callbacks, *_listed(given.pop("callbacks", None))]
    plugins = [_Ranks(), *_listed(given.pop("plugins", None))]
    if not any(isinstance(plugin, CheckpointIO) for plugin in plugins):
        plugins.append(CheckpointFiles())
    options: dict[str, Any] = {
        "accelerator": device.type,
        "devices": [device.index] if device.type == "cuda" else 1,
        "num_nodes": ranks.world_size(),
        "strategy": "auto" if ranks.world_size() == 1 else DDPStrategy(broadcast_buffers=False),
        "use_distributed_sampler": False,
        "precision": recipe.precision,
        "max_epochs": int(recipe.epochs),
        "gradient_clip_val": recipe.max_gradient_norm,
        "num_sanity_val_steps": 0,
        "inference_mode": False,
        "logger": _logger(run),
        "log_every_n_steps": None if given.get("barebones") else min(_LOG_STEPS, steps),
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "enable_model_summary": False,
        "enable_progress_bar": False,
    }
    try:
        trainer = Trainer(**options | given, callbacks=callbacks, plugins=plugins)
    except (MisconfigurationException, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"bad trainer options: {' '.join(str(error).split())}") from error
    if trainer.num_devices * trainer.num_nodes != ranks.world_size():
        raise ValueError("to train on several devices, start the program with torchrun")
    if trainer.strategy.root_device != device:
        raise ValueError(
            f"the trainer options name {trainer.strategy.root_device}, but the model is on "
            f"{device}; move it with .to() or --device"
        )
    if trainer.max_epochs == -1 and trainer.max_steps == -1:
        raise ValueError("the learning rate's schedule needs an end: give max_epochs or max_steps")
    if 0 in (trainer.max_epochs, trainer.max_steps, trainer.limit_train_batches):
        raise ValueError("the trainer options leave no step to train")
    replace(recipe, precision=trainer.precision)  # it checks that
    return trainer


class _Ranks(LightningEnvironment):
    """Each rank as a node with one device. Lightning then starts no process and ignores SLURM."""

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return ranks.rank()

    def teardown(self) -> None:
        """Lightning's would delete the launcher's WORLD_SIZE."""


def _logger(run: Run) -> Logger | bool:
    if run.log_dir is None:
        return False
    folder = Path(run.log_dir).expanduser()
    if ranks.is_first():
        folder.mkdir(parents=True, exist_ok=True)
    if run.log_format == "csv":
        return CSVLogger(folder, name="", flush_logs_every_n_steps=1)
    if not (find_spec("tensorboardX") or find_spec("tensorboard")):
        raise ValueError("TensorBoard logs need a writer: pip install tensorboardX")
    return TensorBoardLogger(folder, name="", default_hp_metric=False)


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
