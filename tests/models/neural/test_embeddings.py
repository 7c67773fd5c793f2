import gzip
import json
from xml.etree import ElementTree

import matplotlib
import pytest
import torch
from torch.testing import assert_close

import seqprob as sp
from seqprob.cli.main import main

VECTORS = {
    "man": [1, 0, 0],
    "woman": [1, 1, 0],
    "king": [1, 0, 2],
    "queen": [1, 1, 2],
    r"$\x$<b>": [-1, 0, 0],
    "10\xa0000": [0, -1, -1],
}


@pytest.fixture(scope="module")
def model():
    model = sp.NeuralLM(epochs=1, width=3).fit([list(VECTORS)])
    model.network.words.weight.data[:] = torch.tensor([1.0, 0, 0])  # the markers are like "man"
    for word, vector in VECTORS.items():
        model.network.words.weight.data[model.vocabulary[word]] = torch.tensor(vector)
    return model


def test_neighbours_are_other_words_by_their_cosine(model):
    words, cosines = zip(*sp.Embeddings(model).nearest("man", 99), strict=True)
    assert words == tuple(VECTORS)[1:4] + tuple(VECTORS)[:3:-1]
    assert cosines == pytest.approx([2**-0.5, 5**-0.5, 6**-0.5, 0, -1])


def test_an_analogy_leaves_out_its_own_words(model):
    assert sp.Embeddings(model).analogy("man", "woman", "king", 1)[0][0] == "queen"


def test_the_projection_of_three_words_keeps_their_distances(model):
    embeddings, words = sp.Embeddings(model), ["man", "woman", "queen"]
    units = torch.stack([embeddings[word] / embeddings[word].norm() for word in words])
    assert_close(torch.pdist(embeddings.project(words)), torch.pdist(units))
    assert embeddings.project(["man"]).tolist() == [[0, 0]]


def test_the_command_answers_draws_and_exports(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("lm")
    command = "embeddings lm --nearest man --analogy man woman king --k 1"
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        assert main([*command.split(), "--plot", "map.svg", "--export", "vectors.gz"]) == 0
    assert capsys.readouterr().out.startswith("man\twoman\t0.7071\nwoman - man + king\tqueen\t")
    assert set(ElementTree.parse("map.svg").getroot().itertext()) >= VECTORS.keys()
    with gzip.open("vectors.gz", "rt", encoding="utf-8") as file:
        header, *rows = (line.split() for line in file)
    assert (header, len(rows)) == (["9", "3"], 9)
    exported = {word: list(map(float, vector)) for word, *vector in rows}
    assert (exported["queen"], exported[r"10\u00a0000"]) == ([1, 1, 2], [0, -1, -1])
    assert main([*command.split(), "--json"]) == 0
    assert [row["word"] for row in json.loads(capsys.readouterr().out)] == ["woman", "queen"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "nothing to do"),
        ("--nearest zzz", "'zzz' is not in"),
        ("--nearest man --k 0", "k must be"),
        ("--export lm", "also an input"),
        ("--plot map.doc", "doc"),
    ],
)
def test_the_command_names_a_mistake(model, tmp_path, monkeypatch, capsys, options, cause):
    monkeypatch.chdir(tmp_path)
    model.save("lm")
    assert main(["embeddings", "lm", *options.split()]) == 2
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["lm"]


def test_other_models_have_none():
    with pytest.raises(ValueError, match="no word embeddings"):
        sp.Embeddings(sp.NGramLM())
