"""The real launcher."""

import json
import os
import socket
import subprocess
import sys
from unittest import mock

import pytest
from torch.distributed.run import get_args_parser

import seqprob as sp
from seqprob.cli.launch import SHARED
from seqprob.cli.parser import Parser
from tests.distributed.harness import free_port, run_command
from tests.samples import zipf_sentences


def test_eval_prints_one_report(write, tmp_path):
    text = zipf_sentences(50, seed=0)
    model = sp.NGramLM(2).fit(text)
    model.save(tmp_path / "model")
    command = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {free_port()} -m seqprob"
    argv = ["eval", "--json", tmp_path / "model", write("test.txt", "\n".join(text))]
    result = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *command.split(), *argv],
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        timeout=180,
    )
    assert result.returncode == 0, result.stderr
    expected = sp.perplexity(model, text).perplexity
    assert json.loads(result.stdout)["perplexity"] == pytest.approx(expected)


@pytest.mark.parametrize("command", SHARED)
def test_torchrun_passes_on_every_option(command):
    """It refuses any that abbreviates two of its own, even after the program's name."""
    with mock.patch.object(Parser, "parse_command_line", autospec=True) as parse:
        parse.side_effect = SystemExit
        run_command(*command.split())
    names = list(parse.call_args.args[0]._option_string_actions)
    argv = [*command.split(), *names, *("--" + name[2:].replace("_", "-") for name in names)]
    argv = [word for word in argv if word != "--"]
    assert get_args_parser().parse_args(["-m", "seqprob", *argv]).training_script_args == argv
