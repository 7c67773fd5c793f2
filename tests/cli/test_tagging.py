import json

import pytest

import seqprob as sp
from seqprob.data import prose
from tests.models.taggers.samples import TEST, TRAIN, pairs


@pytest.fixture
def cli(cli):
    """The same folder, with tagged files and a tagger of their XPOS column."""
    clitics = pairs("the/D cat/N 's/S can/N fish/V") * 20
    sp.Corpus.from_sentences(TRAIN + clitics).write("train.conllu", "xpos")
    sp.Corpus.from_sentences(TEST).write("test.conllu", "xpos")
    sp.Corpus.from_sentences(TRAIN).write("train.tagged")
    assert cli("fit tagger train.conllu --tags xpos --output tagger").status == 0
    return cli


def test_lines_stay_aligned(cli):
    result = cli("tag tagger", stdin="the can can fish\n\nZed see")
    assert result.out == "the/D can/N can/M fish/V\n\nZed/P see/V\n"
    assert cli("tag tagger --format columns", stdin="Zed see").out == "Zed\tP\nsee\tV\n\n"
    row = cli("tag tagger --format conllu", stdin="Zed see").out.splitlines()[1]
    assert row == "2\tsee\t_\t_\tV\t_\t_\t_\t_\t_"


def test_prose_is_cut_into_sentences_and_clitics(cli):
    out = cli("tag tagger --input prose", stdin="Zed see the\ncat's can! Zed fish").out
    words = [[token.rpartition("/")[0] for token in line.split()] for line in out.splitlines()]
    assert words == [["Zed", "see", "the", "cat", "'s", "can", "!"], ["Zed", "fish"]]


def test_conllu_and_columns_keep_all_but_the_tags(cli):
    row = "{}\t{}\tlemma\tUPOS\t{}\tA=b\t0\troot\t_\tMisc\n".format
    lines = ["# text\n", row("1-2", "Zedsee", "_"), row(1, "Zed", "{}"), row(2, "see", "{}"), "\n"]
    text = "".join(lines) + "# last\n"
    assert cli("tag tagger", stdin=text.format("_", "OLD")).out == text.format("P", "V")
    assert cli("tag tagger --input columns", stdin="Zed\nsee\n").out == "Zed P\nsee V\n"
    assert cli("tag tagger", stdin="Zed a\nsee b\n\n" * 6).out == "Zed a P\nsee b V\n\n" * 6


def test_a_file_is_tagged_in_blocks(cli, monkeypatch):
    whole, sizes, best_tags = cli("tag tagger test.conllu").out, [], sp.HMMTagger.best_tags
    monkeypatch.setattr("seqprob.cli.tag._BLOCK_BYTES", 200)
    monkeypatch.setattr(
        sp.HMMTagger, "best_tags", lambda t, c: sizes.append(len(c)) or best_tags(t, c)
    )
    assert cli("tag tagger test.conllu").out == whole
    assert max(sizes) < 5 < len(sizes)


def test_prose_without_blank_lines_is_tagged_in_blocks_too(cli, write, monkeypatch):
    write("prose.txt", "Zed see the\ncan. Zed fish.\n" * 30 + "\nZed")
    whole = cli("tag tagger prose.txt --input prose").out
    monkeypatch.setattr("seqprob.cli.tag._BLOCK_BYTES", 50)
    monkeypatch.setattr("seqprob.data.prose._LONG_PARAGRAPH", 20)
    assert cli("tag tagger prose.txt --input prose").out == whole
    runs = prose.whole_sentences(["One. Two\n"] * 50)
    assert max(map(len, map(prose.cut_sentences, runs))) < 50


def test_folders_and_tables_are_tagged_in_order(cli, write, tmp_path):
    (tmp_path / "parts").mkdir()
    write("parts/1.txt", "Zed see")
    write("parts/2.txt", "")
    write("parts/3.jsonl", '{"text": "the can"}\n{"text": "Zed fish"}\n')
    expected = "Zed/P see/V\nthe/D can/N\nZed/P fish/V\n"
    assert cli("tag tagger parts").out == cli("tag tagger parts --input prose").out == expected
    row = "1\tZed\t_\t_\t{}\t_\t_\t_\t_\t_\n".format
    write("unended.conllu", row("_"))
    assert cli("tag tagger unended.conllu unended.conllu").out == row("P") + "\n" + row("P")


def test_uncertainty_comes_as_json_lines(cli):
    out = cli("tag tagger --confidence --nbest 2 --alternatives 0", stdin="can fish\n\n").out
    first, blank = map(json.loads, out.splitlines())
    tagger = sp.load("tagger")
    assert (first["words"], blank["words"]) == (["can", "fish"], [])
    assert first["nbest"][0]["tags"] == first["tags"] == tagger.tag("can fish")[0]
    assert first["confidence"] == pytest.approx(tagger.confidences("can fish")[0], abs=1e-5)
    assert first["alternatives"][0].keys() >= {"N", "M"}


@pytest.mark.filterwarnings("ignore:.*words are unknown")
def test_eval_reports_accuracy_or_perplexity(cli, tmp_path):
    assert cli("fit unigram train.tagged --output unigram").status == 0
    report = json.loads(cli("eval unigram test.conllu --tags xpos --json --plot errors.png").out)
    expected = sp.accuracy(sp.load("unigram"), TEST)
    assert (report["accuracy"], report["unknown"]) == (expected.accuracy, expected.unknown)
    assert report["confusions"][0] == expected.confusions[0]._asdict()
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")
    assert (
        f"{sp.accuracy(sp.load('tagger'), TEST).accuracy:.2%}" in cli("eval tagger test.conllu").out
    )
    report = json.loads(cli("eval tagger test.conllu --perplexity --json").out)
    assert report["perplexity"] == pytest.approx(sp.perplexity(sp.load("tagger"), TEST).perplexity)
    assert json.loads(cli("inspect unigram --json").out)["training_text"]["tags"] == 6


def test_other_models_fit_from_tagged_files(cli, write):
    write("map", "D X\nA X\nN N\nP N\nV V\nM V\n")
    assert cli("fit hmm train.tagged --tags auto --tag-map map --output hmm").status == 0
    assert sorted(sp.load("hmm").state_names) == ["N", "V", "X"]
    command = "fit crf train.tagged --valid train.tagged --epochs 1 --width 4 --output crf"
    assert cli(command).status == 0
    assert len(sp.load("crf").details["held_out_errors"]) == 1
    write("lexicon", "can V\n")
    assert cli("fit tagger train.tagged --lexicon lexicon --order 2 --output tagger").status == 0
    assert cli("tag tagger", stdin="the can").out == "the/D can/V\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit tagger train.txt --output x", "shows no tags"),
        ("fit tagger train.conllu --output x", "line 1: this word has no UPOS"),
        ("tag a0.arpa test.txt", "is no tagger"),
        ("tag tagger test.txt --nbest 2 --format columns", "need --format json"),
        ("tag tagger test.txt --nbest 1000000000", "from 1 to 10,000"),
        ("tag tagger test.conllu --tags 3", "--tags must be"),
        ("tag tagger test.txt --input conllu", "line 1: expected 10 columns"),
        ("eval a0.arpa test.txt --plot x.png", "for the accuracy of taggers"),
        ("score unigram test.txt", "gives words no probabilities"),
    ],
)
def test_mistakes_get_one_line(cli, command, message):
    sp.UnigramTagger().fit(TRAIN).save("unigram")
    result = cli(command)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
