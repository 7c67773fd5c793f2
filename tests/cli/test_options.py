import json
import os
import subprocess
import sys

import pytest


def test_commands_read_a_column_of_many_files(cli, write, tmp_path):
    (tmp_path / "rows").mkdir()
    lines = (tmp_path / "train.txt").read_text().split("\n")
    for part in range(4):
        rows = [json.dumps({"id": 0, "body": line}) for line in lines[100 * part :][:100]]
        write(f"rows/{part}.jsonl", "\n".join(rows))
    assert cli("fit ngram train.txt --output a").status == 0
    assert cli("fit ngram rows --column body --output b").status == 0
    for command in ("eval", "score"):
        assert cli(f"{command} b rows/*.jsonl --column body") == cli(f"{command} a train.txt")
    assert "--column" in cli("eval a rows").err
    assert "also an input" in cli("fit ngram rows --column body --output rows/2.jsonl").err


def test_an_arpa_file_in_another_encoding_names_its_own_option(cli, write, tmp_path):
    write("latin.arpa", (tmp_path / "a0.arpa").read_text().replace("\tb", "\té").encode("latin-1"))
    assert "--model-encoding" in cli("score latin.arpa").err


def test_a_command_never_reads_its_own_output(cli, tmp_path, monkeypatch):
    with (tmp_path / "scores.txt").open("w") as file, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", file)
        assert "scores.txt is also the output" in cli("eval a0.arpa *.txt").err


def test_options_may_stand_between_the_files(cli, write):
    expected = cli("score a0.arpa valid.txt test.txt --per_token --protocol stream")
    assert expected.status == 0
    assert cli("score a0.arpa --per_token valid.txt --protocol stream test.txt") == expected
    assert cli("score --protocol=stream a0.arpa --per-token -- valid.txt test.txt") == expected
    assert cli("generate -n2 a0.arpa --beam 2 --length_bonus -0.5").out.count("\n") == 2
    merged = cli("interpolate a0.arpa --weights 1 3 --output m.arpa a0.arpa")
    assert merged.out.split()[::2] == ["0.2500", "0.7500"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_behind_standard_output_is_one_line():
    command = [sys.executable, "-m", "seqprob", "--help"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "seqprob: error: No space left on device\n")


def test_results_are_utf8_in_any_locale():
    code = "from seqprob.cli import main; main._run = lambda _: print('\\u0416'); main.program()"
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert subprocess.check_output([sys.executable, "-c", code], env=ascii_only) == "Ж\n".encode()
