"""Decoding text whose punctuation touches its words."""

import pytest

import seqprob as sp
from seqprob.cli.main import main

TEXT = ['She said "the cat isn\'t here," and left.', "'Yes,' he said of \"the cat\"."]


@pytest.fixture(scope="module")
def model():
    return sp.NGramLM(5, "witten_bell", tokenizer="prose").fit(TEXT * 9)


def test_straight_quotes_are_closed_up(model):
    prompts = ["She", 'She said "the', "'", "'Yes,' he"]
    texts = sp.generate(model, 1, prompts, temperature=0)
    assert texts == [TEXT[0], TEXT[0], TEXT[1], TEXT[1]]


def test_words_beside_a_dash_are_corrected_but_not_options_or_addresses(model):
    kept = " --lefft ../lefft a/lefft--siad"
    typed = f"She siad--the cat—adn lefft...  hre{kept}\n"
    assert sp.Corrector(model).correct(typed) == f"She said--the cat—and left...  here{kept}\n"


def test_a_word_is_completed_after_an_opening_mark(model, write, tmp_path, capsys):
    model.save(path := tmp_path / "lm.safetensors")
    lines = write("typed.txt", 'She said "th\n(he--ca\nthe cat isn\'\nShe said "\n')
    assert main(["predict", str(path), str(lines), "--complete", "-k", "1"]) == 0
    assert capsys.readouterr().out.split() == ["the", "cat", "isn't", "the"]
