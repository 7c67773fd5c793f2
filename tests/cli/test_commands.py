import json
import subprocess
import sys
from dataclasses import asdict

import pytest

import seqprob as sp
from seqprob.cli.fit import KINDS
from seqprob.cli.main import COMMANDS, main
from tests.samples import LN_10


@pytest.mark.parametrize(
    ("options", "make"),
    [
        ("ngram --order 2 --smoothing dirichlet", lambda: sp.NGramLM(2, "dirichlet")),
        ("ngram --cutoffs [0,1]", lambda: sp.NGramLM(cutoffs=[0, 1])),
        (
            'ngram --smoothing {"name":"add_alpha","alpha":0.5}',
            lambda: sp.NGramLM(3, sp.smoothers.AddAlpha(0.5)),
        ),
        ("ngram --tokenizer characters", lambda: sp.NGramLM(tokenizer="characters")),
        (
            "ngram --min-count 3",
            lambda: sp.NGramLM(vocabulary=sp.Vocabulary.fit("train.txt", min_count=3)),
        ),
        ("class --classes 5", lambda: sp.ClassLM(5)),
        ("hmm --states 3 --iterations 2 --seed 4", lambda: sp.HMM(3, 2, seed=4)),
        ("neural --width 8 --epochs 1", lambda: sp.NeuralLM(width=8, epochs=1)),
    ],
)
def test_fit_and_eval_equal_the_library(cli, options, make):
    fitted = cli(f"fit {options} train.txt --valid valid.txt --output lm --device cpu")
    assert (fitted.status, fitted.out) == (0, "")
    expected = sp.perplexity(make().fit("train.txt", "valid.txt"), "test.txt")
    assert json.loads(cli("eval lm test.txt --json --device cpu").out) == asdict(expected)
    assert f"{expected.perplexity:.5f}" in cli("eval lm test.txt --device cpu").out


@pytest.mark.filterwarnings("always")
def test_standard_input_and_several_files(cli, write):
    write("more.txt", "b c".encode("utf-16"))
    assert cli("fit ngram more.txt more.txt --encoding utf-16 --output lm").status == 0
    assert sp.load("lm").vocabulary.words[3:] == ["b", "c"]
    assert "warning: the counts of order" in cli("fit ngram - --output lm", stdin="a b").err
    assert json.loads(cli("eval lm - --json", stdin="a zzz\n").out)["oov"] == 1


def test_score_answers_line_by_line(cli):
    first, blank, last = cli("score a0.arpa", stdin="a b\r\n \r\nb a").out.splitlines()
    assert blank == ""
    assert [float(first) / LN_10, float(last) / LN_10] == pytest.approx(
        [-0.563838, -2.522879], 1e-5
    )
    bare = cli("score a0.arpa --no-bos --no-eos", stdin="a b").out
    assert float(bare) == pytest.approx((-0.39794 - 0.187087) * LN_10, 1e-5)


def test_convert_inspect_and_interpolate(cli):
    cli("fit ngram train.txt --output big.arpa.gz")
    assert cli("convert big.arpa.gz small.safetensors --prune_to 600 --quantize").status == 0
    facts = json.loads(cli("inspect small.safetensors --json").out)
    assert (facts["order"], sum(facts["ngrams"]), facts["quantized"]) == (3, 600, True)
    assert "[5, 3]" in cli("inspect a0.arpa").out
    assert (
        "true mixture"
        in cli("interpolate a0.arpa big.arpa.gz --valid valid.txt --output m.arpa").out
    )
    found = cli("interpolate a0.arpa big.arpa.gz --output m.arpa --json --weights 1 3").out
    assert json.loads(found) == {"weights": [0.25, 0.75]}


def test_json_is_strict_when_perplexity_is_infinite(cli):
    cli("fit ngram train.txt --smoothing mle --output lm")
    assert json.loads(cli("eval lm test.txt --json").out)["perplexity"] is None


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit ngram missing.txt --output old", "missing.txt: No such file"),
        ("fit ngram empty.txt --output old", "empty.txt is empty"),
        ("fit ngram latin.txt --output old", "latin.txt, line 2: not utf-8"),
        ("fit ngram train.txt --valid empty.txt --output old", "empty.txt is empty"),
        ("fit ngram a0.arpa --output old", "is an ARPA model"),
        ("fit ngram train.txt --output .", "Is a directory"),
        ("fit ngram old --output old", "also an input"),
        ("fit ngram ~/old --output old", "also an input"),
        ("convert a0.arpa test.txt", "the name of a text"),
        ("convert a0.arpa -", "must be a file"),
        ("fit ngram train.txt --output no/lm", "folder does not exist"),
        ("fit ngram train.txt --order 0 --output old", "order must be"),
        ("fit ngram train.txt --order x --output old", "order"),
        ("fit ngram train.txt --smoothing x --output old", "choose from"),
        ("fit ngram train.txt --device x --output old", "device 'x'"),
        ("fit ngram train.txt --bogus 1 --output old", "bogus"),
        ("fit ngram train.txt", "output"),
        ("fit hmm train.txt --output lm.arpa", "only n-gram models"),
        ("fit nothing", "choose from ngram"),
        ("eval train.txt test.txt", "train.txt is not a model"),
        ("eval a0.arpa empty.txt", "empty.txt is empty"),
        ("score a0.arpa latin.txt", "line 2"),
        ("score a0.arpa empty.txt", "empty.txt is empty"),
        ("compare --train train.txt --test missing.txt", "missing.txt"),
        ("compare train.txt", "train.txt"),
        ("compare bad.yaml", "bad.yaml"),
        ("", "no command"),
    ],
)
def test_a_mistake_is_one_line_and_harms_nothing(cli, write, tmp_path, command, message):
    write("empty.txt", "")
    write("latin.txt", "a\ncafé\n".encode("latin-1"))
    write("bad.yaml", "models: {a: {class_path: seqprob.NGramLM, init_args: {ordre: 2}}}")
    old, before = write("old", "an earlier model"), set(tmp_path.iterdir())
    status, out, err = cli(command)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert (old.read_text(), set(tmp_path.iterdir())) == ("an earlier model", before)


@pytest.mark.parametrize("command", [*COMMANDS, *(f"fit {kind}" for kind in KINDS)])
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    assert f"usage: seqprob {command}" in capsys.readouterr().out


def test_top_level_help_does_not_load_torch():
    run = [sys.executable, "-X", "importtime", "-m", "seqprob", "--help"]
    done = subprocess.run(run, capture_output=True, text=True, check=True)
    assert "compare" in done.stdout
    assert "torch" not in done.stderr


def test_a_closed_pipe_ends_quietly(cli, write):
    write("long.txt", "a b\n" * 50_000)
    command = f"'{sys.executable}' -m seqprob score a0.arpa long.txt | head -n 1"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (done.stdout.count("\n"), done.stderr) == (1, "")
