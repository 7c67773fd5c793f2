import json
from pathlib import Path

import pytest

import seqprob as sp
from seqprob.models.classes import read_classes

pytestmark = pytest.mark.filterwarnings("ignore")


def test_mix_writes_a_model_that_stands_alone(cli):
    sp.CacheLM().fit("train.txt").save("cache.safetensors")
    command = "mix a0.arpa cache.safetensors --valid valid.txt --output mixed.safetensors"
    found = json.loads(cli(command, "--json").out)
    lines = cli(command).out.splitlines()
    assert lines[0].split() == ["sentence", "stream"]
    assert lines[1].split() == [*(f"{found[p]['weights'][0]:.4f}" for p in found), "a0.arpa"]
    Path("cache.safetensors").unlink()
    mixture = sp.load("mixed.safetensors")
    assert mixture.stream_weights.tolist() == found["stream"]["weights"]
    report = sp.perplexity(mixture, "valid.txt", protocol="stream")
    assert report.perplexity == pytest.approx(found["stream"]["perplexity"])


def test_mix_takes_fixed_weights(cli):
    out = cli("mix a0.arpa a0.arpa --weights 1 3 --output mixed.safetensors").out
    assert out.split() == ["sentence", "0.2500", "a0.arpa", "0.7500", "a0.arpa"]


def test_classes_clusters_text_or_lists_a_models_classes(cli):
    assert cli("classes train.txt --classes 4 --layout brown --output paths").status == 0
    assert len(set(read_classes("paths").values())) == 5
    assert cli("fit class train.txt --classes paths --output lm.safetensors").status == 0
    lines = cli("classes --model lm.safetensors").out.splitlines()
    listed = {word: label for word, label in map(str.split, lines) if label != "0"}
    paths = read_classes("paths")
    assert listed == {word: path for word, path in paths.items() if path != paths["<unk>"]}
    assert cli("classes train.txt --classes 4").out == sp.ClassLM(4).fit("train.txt").classes_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("mix a0.arpa a0.arpa --output m", "--valid"),
        ("mix a0.arpa a0.arpa --valid valid.txt --output m.arpa", "ARPA"),
        ("mix a0.arpa a0.arpa --weights 1 --output m", "as many weights"),
        ("mix a0.arpa --valid valid.txt --output valid.txt", "also an input"),
        ("classes", "either text"),
        ("classes lm.safetensors", "--model"),
        ("classes --model a0.arpa", "no word classes"),
        ("classes --model a0.arpa --classes 0", "--classes is for clustering"),
        ("classes train.txt --output train.txt", "also an input"),
    ],
)
def test_mistakes_get_one_line(cli, command, message):
    status, out, err = cli(command)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
