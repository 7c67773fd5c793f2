"""A killed rank ends the job, and leaves nothing behind but a checkpoint to go on from."""

import os
import pkgutil
import signal
import time
from unittest import mock

import pytest
import torch

import seqprob as sp
from tests.distributed.harness import run_command
from tests.samples import zipf_sentences

SMALL_NETWORK = "--epochs 3 --width 8 --batch_tokens 200 --device cpu"


def killed_in(target, call, victim, *argv):
    """A command during which one rank is killed, at this call of a function."""
    original, calls = pkgutil.resolve_name(target), []

    def fatal(*args, **kwargs):
        calls.append(None)
        if len(calls) == call and os.environ["RANK"] == str(victim):
            os.kill(os.getpid(), signal.SIGKILL)
        return original(*args, **kwargs)

    with mock.patch(target, fatal):
        return run_command(*argv)


def assert_lost(outcomes):
    for status, out, err in filter(None, outcomes):
        assert (status, out) == (2, "")
        assert err.splitlines()[-1] == "seqprob: error: another rank has died or cannot be reached"


@pytest.fixture
def train(write):
    return write("train.txt", "\n".join(zipf_sentences(200, seed=0)))


@pytest.mark.parametrize(
    ("kind", "target", "victim"),
    [
        ("ngram", "seqprob.runtime.job.Job.exchange", 2),
        ("hmm --states 3", "seqprob.models.hmm.baum_welch.expected_counts", 0),
    ],
)
def test_the_others_stop_and_keep_the_earlier_model(three, train, write, kind, target, victim):
    output = write("model", "the earlier model")
    argv = ["fit", *kind.split(), train, "--output", output]
    argv += ["--temp_dir", train.parent] * (kind == "ngram")
    assert_lost(three.run(killed_in, target, 2, victim, *argv, dying=victim))
    assert sorted(os.listdir(train.parent)) == ["model", "train.txt"]
    assert output.read_text() == "the earlier model"


def busy_while_one_dies():
    with pytest.raises(ConnectionError, match="another rank has died"), sp.distributed():
        time.sleep(600) if os.environ["RANK"] == "0" else os.kill(os.getpid(), signal.SIGKILL)


def test_a_rank_need_not_reach_a_collective_to_notice(two):
    two.run(busy_while_one_dies, dying=1)


def epochs_run(*argv):
    from seqprob.training.checkpoints import SaveCheckpoints

    hook = SaveCheckpoints.on_train_epoch_end
    with mock.patch.object(SaveCheckpoints, hook.__name__, autospec=True, side_effect=hook) as ends:
        return run_command(*argv).status, ends.call_count


def test_neural_training_resumes_to_the_same_model(two, train, tmp_path):
    def argv(name):
        places = ["--output", tmp_path / name, "--checkpoints", tmp_path / f"{name}-run"]
        return ["fit", "neural", train, *SMALL_NETWORK.split(), *places]

    assert two.run(epochs_run, *argv("whole")) == [(0, 3)] * 2
    third_epoch = "seqprob.training.checkpoints.SaveCheckpoints.on_train_epoch_start", 3
    assert_lost(two.run(killed_in, *third_epoch, 1, *argv("broken"), dying=1))
    assert not (tmp_path / "broken").exists()
    assert sorted(os.listdir(tmp_path / "broken-run")) == ["best.safetensors", "last.ckpt"]
    assert two.run(epochs_run, *argv("broken")) == [(0, 1)] * 2
    whole, resumed = (sp.load(tmp_path / name) for name in ("whole", "broken"))
    torch.testing.assert_close(list(resumed.parameters()), list(whole.parameters()))
