import io
from typing import NamedTuple

import pytest

from seqprob.cli.main import main
from tests.samples import A0, zipf_sentences


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, write, tmp_path):
    """Run `seqprob` in a folder with train.txt, valid.txt, test.txt and a0.arpa."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    write("a0.arpa", A0)
    for seed, (name, count) in enumerate({"train": 400, "valid": 40, "test": 40}.items()):
        write(f"{name}.txt", "\n".join(zipf_sentences(count, seed)))

    def run(command, *more, stdin=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        status = main([*command.split(), *map(str, more)])
        return Outcome(status, *capsys.readouterr())

    return run
