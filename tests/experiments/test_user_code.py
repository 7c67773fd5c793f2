"""A user's model, smoother and architecture, from a file in the working folder."""

import json
import sys

import pytest

import seqprob as sp
from seqprob.cli.main import main
from seqprob.experiments.entries import make_entries
from seqprob.experiments.fingerprints import digest
from seqprob.experiments.options import Options
from seqprob.models.saved import SavedModel
from seqprob.runtime.user_code import import_code
from tests.experiments.texts import TEST, TRAIN

CODE = """
import seqprob as sp
from seqprob.models.ngram.smoothers import Smoother

class MyOwnLM(sp.NGramLM):
    pass

class ReserveTwo(Smoother):
    def split(self, ngrams):
        return ngrams.counts, 2 * ngrams.types

class Echo(sp.Architecture):
    def __init__(self, width, layers, dropout):
        super().__init__()

    def start(self, batch_size):
        return ()

    def forward(self, inputs, memory):
        return inputs, memory
"""

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def forget(write, command):
    """Writes the module, and gives a function that makes it unknown, as in a new process."""

    def run():
        sys.modules.pop("my_own", None)
        SavedModel.registry.pop("user:MyOwnLM", None)

    write("my_own.py", CODE)
    yield run
    run()


def test_commands_fit_and_open_a_users_classes(command, write, forget, capsys):
    write(
        "e.yaml",
        """
        models:
          own: {class_path: my_own.MyOwnLM, init_args: {smoothing: my_own.ReserveTwo}}
          classes: {class_path: ClassLM, init_args: {classes: 4, smoothing: my_own.ReserveTwo}}
          both: {mix: [own, classes]}
        """,
    )
    status, out, _ = command("e.yaml --train train.txt --test test.txt --output out --json")
    assert status == 0
    _, classes, both = json.loads(out)["models"]
    forget()
    assert sp.perplexity(sp.load(f"out/{classes['file']}"), TEST).perplexity == pytest.approx(
        classes["perplexity"]
    )
    assert (
        sp.ClassLM(4, smoothing="witten_bell").fit(TRAIN).settings()["smoothing"] == "witten_bell"
    )
    evaluate = ["eval", f"out/{both['file']}", "test.txt", "--json"]
    assert main(evaluate) == 2
    assert "--import" in capsys.readouterr().err
    for name in ("my_own", "./my_own.py"):
        assert main([*evaluate, "--import", name]) == 0
        report = json.loads(capsys.readouterr().out)
        assert report["perplexity"] == pytest.approx(both["perplexity"])
        forget()


@pytest.mark.parametrize("named", ["my_own.Echo", {"class_path": "my_own.Echo"}])
def test_an_edited_architecture_is_fitted_afresh(write, forget, named):
    spec = {"class_path": "NeuralLM", "init_args": {"architecture": named}}
    (entry,) = make_entries([spec], Options())
    assert entry.model.architecture == "user:Echo"
    before = digest(entry.model)
    write("my_own.py", CODE.replace("return inputs", "return -inputs"))
    assert digest(entry.model) != before


@pytest.mark.parametrize(
    ("name", "message"),
    [("broken.py", "ZeroDivisionError"), ("absent", "No module"), ("json.py", "another module")],
)
def test_code_that_cannot_be_imported_is_named(command, write, name, message):
    write("broken.py", "1 / 0")
    write("json.py", "")
    before = list(sys.path)
    with pytest.raises(ValueError, match=message):
        import_code(name)
    assert sys.path == before
