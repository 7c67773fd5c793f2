import logging
import signal
import subprocess
import sys
import warnings

import pytest
import torch
from lightning.pytorch import Callback
from torch import nn
from torch.testing import assert_close

from seqprob.training import DivergenceError, Recipe, Run, fit
from seqprob.training.recipe import rate_factor


class Line(nn.Module):
    """y = slope * x + shift, from zero."""

    def __init__(self):
        super().__init__()
        self.slope, self.shift = nn.Parameter(torch.zeros(1, 1)), nn.Parameter(torch.zeros(1))

    def loss(self, batch):
        x, y = batch
        return (self.slope[0] * x + self.shift - y) ** 2


def points(slope, sizes=(8,) * 10):
    return [(x := torch.linspace(-1, 1, size), slope * x + 1) for size in sizes]


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])  # this loss is never cast
def test_it_takes_the_steps_of_a_plain_loop(precision, device):
    trained, plain = Line().to(device), Line()
    recipe = Recipe(3, 0.1, 0.5, max_gradient_norm=0.7, precision=precision)
    fit(trained, trained.loss, points(2), None, recipe)
    groups = [{"params": [plain.slope]}, {"params": [plain.shift], "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.5)
    for step, batch in enumerate(points(2) * 3):
        for group in optimizer.param_groups:
            group["lr"] = 0.1 * rate_factor(step, 30)
        optimizer.zero_grad()
        plain.loss(batch).mean().backward()
        nn.utils.clip_grad_norm_(plain.parameters(), 0.7)
        optimizer.step()
    assert_close(trained.state_dict(), plain.state_dict(), check_device=False)
    assert trained.slope.device.type == device.type
    assert not trained.training
    assert trained.slope.grad is None


def test_the_rate_rises_and_falls_and_no_step_is_wasted():
    factors = [rate_factor(step, 100) for step in range(100)]
    assert factors[:10] == pytest.approx([n / 10 for n in range(1, 11)])
    assert factors[9:] == pytest.approx([n / 91 for n in range(91, 0, -1)])
    assert rate_factor(0, 1) == 1


def test_it_keeps_the_best_epoch_by_the_pooled_loss():
    line, valid = Line(), points(1, sizes=(2, 30))  # the slope passes 1 on its way to 2
    losses = fit(line, line.loss, points(2), valid, Recipe(8, 0.06))
    assert len(losses) == 8
    assert min(losses) < min(losses[0], losses[-1])
    assert torch.cat(list(map(line.loss, valid))).mean().item() == pytest.approx(min(losses))


def test_only_training_batches_see_train_mode_and_gradients():
    line, seen = Line().eval(), []

    def loss(batch):
        seen.append((line.training, torch.is_grad_enabled()))
        return line.loss(batch)

    with torch.no_grad():
        fit(line, loss, points(2, [4]), points(2, [4]), Recipe(2, 0.1))
        assert not torch.is_grad_enabled()
    assert seen == [(True, True), (False, False)] * 2


def test_the_seed_decides_the_run_and_the_callers_generator_is_untouched():
    def run(seed):
        line = Line()
        fit(
            line, lambda b: line.loss(b) * torch.rand(8), points(2), None, Recipe(1, 0.1, seed=seed)
        )
        return line.slope.item()

    before = torch.get_rng_state()
    first = run(0)
    assert torch.equal(torch.get_rng_state(), before)
    torch.rand(1)
    assert first == run(0) != run(1)


@pytest.mark.parametrize("fault", [float("nan"), float("inf"), 1e4])
def test_divergence_stops_the_run_at_once(fault):
    line, calls = Line(), []

    def loss(batch):
        calls.append(None)
        return line.loss(batch) + (fault if len(calls) > 12 else 0)

    with pytest.raises(DivergenceError, match=r"diverged in epoch 2.*learning_rate below 0\.1"):
        fit(line, loss, points(2), None, Recipe(50, 0.1))
    assert len(calls) == 20


@pytest.mark.parametrize(
    ("number", "error"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_ends_the_run_as_a_failure_and_the_handlers_come_back(number, error):
    line, original = Line(), signal.signal(signal.SIGINT, signal.default_int_handler)
    handler = signal.getsignal(number)

    def loss(batch):
        signal.raise_signal(number)
        return line.loss(batch)

    try:
        with pytest.raises(error) as raised:
            fit(line, loss, points(2), None, Recipe(2, 0.1))
        assert signal.getsignal(number) is handler
        assert error is KeyboardInterrupt or raised.value.code == 143
    finally:
        signal.signal(signal.SIGINT, original)


def test_it_prints_logs_and_writes_nothing(tmp_path, monkeypatch, capfd, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_NTASKS", "4")  # Lightning would refuse a job that it cannot span
    logger, line = logging.getLogger("lightning.pytorch"), Line()
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    level = logger.level
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit(line, line.loss, points(2), None, Recipe(1, 0.1))
        fit(line, line.loss, points(2), points(2), Recipe(1, 0.1))
    assert [str(warning.message) for warning in caught] == []
    assert (tuple(capfd.readouterr()), caplog.text) == (("", ""), "")
    assert not list(tmp_path.iterdir())
    assert logger.level == level


def test_lightning_is_not_imported_before_training_starts():
    code = "import sys, seqprob; seqprob.NeuralLM(); sys.exit('lightning' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_averaging_keeps_the_moving_average_of_the_weights():
    line, slopes = Line(), []

    class Watch(Callback):
        def on_train_batch_end(self, *_):
            slopes.append(line.slope.item())

    run = Run(trainer={"callbacks": Watch()})
    fit(line, line.loss, points(2), None, Recipe(4, 0.05, averaging=0.3), run)
    average = 0
    for step, slope in enumerate(slopes, 1):
        average += (slope - average) / max(min(3, step / 10), 1)
    assert line.slope.item() == pytest.approx(average)
    assert average < slopes[-1] - 1e-3


def test_a_submodule_learns_at_its_own_rate():
    lines = nn.ModuleList([Line(), Line()])
    lines[1].rate_scale = 0.25
    fit(lines, lambda b: lines[0].loss(b) + lines[1].loss(b), points(2, [8]), None, Recipe(1, 0.1))
    assert [line.slope.item() for line in lines] == pytest.approx([0.1, 0.025])
