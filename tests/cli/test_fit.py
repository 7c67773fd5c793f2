import torch

import seqprob as sp
from seqprob.cli.main import main


def test_a_cache(write, tmp_path):
    train, output = write("train.txt", "a b a\nb c\n" * 20), tmp_path / "lm"
    assert main(["fit", "cache", str(train), "--size=7", f"--output={output}"]) == 0
    torch.testing.assert_close(sp.load(output).score("a b"), sp.CacheLM(7).fit(train).score("a b"))


def test_tags_become_the_classes(write, tmp_path, capsys):
    train = write("train.txt", "the/D cat/N sat/V\na/D dog/N ran/V\n" * 3)
    command = ["fit", "class", str(train), "--tags=word/TAG", f"--output={tmp_path / 'lm'}"]
    assert main(command) == 0
    lm = sp.load(tmp_path / "lm")
    cat, dog, sat = (int(lm.word_classes[lm.vocabulary[word]]) for word in ("cat", "dog", "sat"))
    assert cat == dog != sat
    assert main([*command, "--classes=5"]) == 2
    assert "give no other --classes" in capsys.readouterr().err
