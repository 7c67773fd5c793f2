import pytest

from seqprob.cli.main import main
from seqprob.experiments import outputs
from tests.experiments.texts import TEST, TRAIN, VALID


@pytest.fixture
def command(write, tmp_path, monkeypatch, capsys):
    """Runs `seqprob compare` in a folder with the three texts: (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    for name, text in {"train": TRAIN, "valid": VALID, "test": TEST}.items():
        write(f"{name}.txt", "\n".join(text))

    def run(line):
        return main(["compare", *line.split()]), *capsys.readouterr()

    return run


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing is most of the time of a small experiment."""
    monkeypatch.setattr(outputs, "_write_figures", lambda result, folder: None)
