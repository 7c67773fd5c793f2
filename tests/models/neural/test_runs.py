"""Checkpoints, resuming, logs and Trainer options."""

import csv
import json
import math
from pathlib import Path

import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint

import seqprob as sp
from seqprob import training
from seqprob.cli.main import main
from seqprob.training import checkpoints
from tests.models.contract import PROBES, TEST, TRAIN

TEXT = TRAIN[:60]


def small(**kwargs):
    return sp.NeuralLM(**{"width": 8, "epochs": 3, "batch_tokens": 64, "candidates": 6, **kwargs})


class KilledError(Exception):
    pass


class Steps(Callback):
    """Count the steps, and call `act(task)` before one of them."""

    def __init__(self, at=None, act=None):
        self.at, self.act, self.count = at, act, 0

    def on_train_batch_start(self, trainer, task, *_):
        if self.count == self.at:
            self.act(task)
        self.count += 1


def kill(task):
    raise KilledError


@pytest.mark.parametrize("within_epochs", [False, True])
@pytest.mark.parametrize("settings", [{}, {"protocol": "stream", "averaging": 1.0}])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch, settings, within_epochs):
    def run(steps, folder=tmp_path):
        return small(checkpoints=folder, trainer={"callbacks": steps}, **settings).fit(TEXT, TEST)

    if within_epochs:
        monkeypatch.setattr(checkpoints, "monotonic", iter(range(0, 10**6, 1000)).__next__)
    whole = run(steps := Steps(), None)
    epoch = steps.count // 3
    with pytest.raises(KilledError):
        run(Steps(epoch + 2, kill))
    for left in (2 * epoch - 2 * within_epochs, 0):
        resumed = run(steps := Steps())
        assert (steps.count, resumed.details) == (left, whole.details)
        assert resumed.score(PROBES).equal(whole.score(PROBES))
    assert sp.load(tmp_path / "best.safetensors").score(PROBES).equal(whole.score(PROBES))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["best.safetensors", "last.ckpt"]


def test_a_checkpoint_of_another_run_is_refused_and_left_alone(tmp_path):
    small(epochs=1, checkpoints=tmp_path).fit(TEXT, TEST)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for cause, settings, texts in [
        ("text", {}, (TEXT[::-1], TEST)),
        ("text", {}, (TEXT, TEST[1:])),
        ("dropout", {"dropout": 0.4}, (TEXT, TEST)),
        ("seed", {"seed": 1}, (TEXT, TEST)),
        ("trainer", {"trainer": {"max_steps": 2}}, (TEXT, TEST)),
    ]:
        with pytest.raises(ValueError, match=f"differs in .*{cause}"):
            small(epochs=1, checkpoints=tmp_path, **settings).fit(*texts)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_checkpoint_runs_no_code(tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    torch.save({"identity": "{}", "state_dict": Toucher()}, tmp_path / "last.ckpt")
    with pytest.raises(ValueError, match=r"last\.ckpt is damaged"):
        small(checkpoints=tmp_path).fit(TEXT)
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("folder", [False, True])
def test_a_diverging_run_keeps_its_best_epoch(tmp_path, folder):
    spoiler = Steps(14, lambda task: task.module.words.weight.data.fill_(math.nan))
    model = small(checkpoints=tmp_path if folder else None, trainer={"callbacks": [spoiler]})
    with pytest.raises(training.DivergenceError, match=r"diverged in epoch 2.*is kept"):
        model.fit(TEXT, TEST)
    best = min(model.details["held_out_perplexities"])
    for kept in [model, *map(sp.load, tmp_path.glob("best.safetensors"))]:
        assert sp.perplexity(kept, TEST).perplexity == pytest.approx(best, 1e-4)
    assert (tmp_path / "best.safetensors").exists() == folder


def test_it_stops_early_and_a_second_start_does_not_go_on(tmp_path):
    for _ in range(2):
        model = small(epochs=30, patience=2, learning_rate=0.3, checkpoints=tmp_path)
        history = model.fit(["a b c"] * 40, ["c b a"]).details["held_out_perplexities"]
        assert len(history) == history.index(min(history)) + 3 < 30


def test_csv_logs_hold_the_losses(tmp_path):
    model = small(log_dir=tmp_path / "logs").fit(TEXT, TEST)
    with (tmp_path / "logs/version_0/metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    held_out = [math.exp(float(row["held_out_loss"])) for row in rows if row["held_out_loss"]]
    assert held_out == pytest.approx(model.details["held_out_perplexities"])
    assert len([row for row in rows if row["loss"] and row["learning_rate"]]) == 3


def test_tensorboard_logs_hold_the_losses(tmp_path):
    pytest.importorskip("tensorboardX")
    small(epochs=1, log_dir=tmp_path, log_format="tensorboard").fit(TEXT, TEST)
    (events,) = tmp_path.glob("version_0/events.*")
    assert b"held_out_loss" in events.read_bytes()


def test_the_last_steps_are_judged_however_rare_validation_is():
    rarely = small(trainer={"check_val_every_n_epoch": 2, "barebones": True}).fit(TEXT, TEST)
    history = small().fit(TEXT, TEST).details["held_out_perplexities"]
    assert rarely.details["held_out_perplexities"] == history[1:]


def test_resuming_loses_no_validation_within_an_epoch(tmp_path, monkeypatch):
    def run(steps, folder):
        options = {"callbacks": steps, "val_check_interval": 2}
        return small(epochs=1, checkpoints=folder, trainer=options).fit(TEXT, TEST).details

    monkeypatch.setattr(checkpoints, "monotonic", iter(range(0, 10**6, 1000)).__next__)
    with pytest.raises(KilledError):
        run(Steps(4, kill), tmp_path)
    assert run(Steps(), tmp_path) == run(Steps(), None)


def test_lightnings_own_callbacks_and_options_work(tmp_path):
    callbacks = [EarlyStopping("held_out_loss", 100, 1), ModelCheckpoint(tmp_path)]
    options = {"callbacks": callbacks, "num_sanity_val_steps": 1, "accumulate_grad_batches": 2}
    assert len(small(trainer=options).fit(TEXT, TEST).details["held_out_perplexities"]) == 2
    assert len(list(tmp_path.glob("*.ckpt"))) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_step": 3}, "no option 'max_step'"),
        ({"max_epochs": 0}, "no step"),
        ({"precision": "64-true"}, "precision must be"),
        ({"devices": 2}, "torchrun"),
        ({"max_epochs": -1}, "needs an end"),
        ({"val_check_interval": -1.5}, "val_check_interval"),
    ],
)
def test_bad_trainer_options_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        small(trainer=options).fit(TEXT)


def test_the_command_takes_a_runs_options_and_the_model_does_not_keep_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("text").write_text("\n".join(TEXT))
    command = "fit neural text --valid text --output lm --architecture lbl --options.context 2"
    command += " --width 8 --checkpoints run --log_dir run --trainer.max_steps 3"
    assert main(command.split()) == 0
    assert torch.load("run/last.ckpt", weights_only=True)["global_step"] == 3
    model = sp.load("lm")
    assert (model.context_length, len(model.details["held_out_perplexities"])) == (2, 1)
    assert (model.checkpoints, model.log_dir, model.trainer) == (None, None, None)
    assert "run" not in json.dumps(model.settings())
