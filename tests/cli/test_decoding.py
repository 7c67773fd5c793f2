import json
import math

import pytest

import seqprob as sp
from tests.decoding.models import TEXT, fitted
from tests.samples import LN_10

NBEST = "u -10 heaven ice day\nu -11 have a nice day\nv -3 the cat came home\n"


@pytest.fixture
def cli(cli, write):
    fitted("words").save("lm")
    write("nbest", NBEST)
    write("said", "u have a nice day\nv the cat came home\n")
    return cli


def test_generate(cli):
    drawn = cli("generate lm -n 5 --seed 3 --top-p 0.9 --device cpu --prompt the").out.splitlines()
    assert drawn == sp.generate(sp.load("lm", "cpu"), 5, "the", seed=3, top_p=0.9)
    assert cli("generate lm -n 50").out != cli("generate lm -n 50").out
    found = cli("generate lm --beam 4 --prompts - --json", stdin="have\nplease\n").out.splitlines()
    assert [json.loads(line)["text"] for line in found] == TEXT[5:7]


@pytest.mark.parametrize("prompt", ["1984", "null", "a: b", "[x]", "no"])
def test_a_prompt_is_text_whatever_it_looks_like(cli, prompt):
    assert cli("generate lm --max_length 0 --prompt", prompt).out == f"{prompt}\n"


def test_predict(cli):
    assert cli("predict lm -k 1", stdin="have a\n\nthe ___ ran from\n").out == "nice\nthe\ndog\n"
    assert cli("predict lm -k 2 --complete --text", "the cat").out == "cat\tcatalog\n"
    (best,) = json.loads(cli("predict lm -k 1 --json --text have").out)
    assert best == pytest.approx(sp.predict(fitted("words"), "have")[0]._asdict())
    report = json.loads(cli("predict lm -k 3 --accuracy --json", stdin="have a nice zebra").out)
    assert report == {"accuracy": {"1": 0.5, "3": 0.75}, "words": 4}


def test_rescore(cli):
    assert cli("rescore lm nbest").out == "u\thave a nice day\nv\tthe cat came home\n"
    ranked = cli("rescore lm --all --weight 0", stdin=NBEST).out
    assert ranked.splitlines()[:2] == [
        "u\t-10.000000\theaven ice day",
        "u\t-11.000000\thave a nice day",
    ]
    tuned = cli("rescore lm nbest --dev nbest --dev-references said --references said --json")
    assert "--weight" in tuned.err
    assert (json.loads(tuned.out)["acoustic_wer"], json.loads(tuned.out)["wer"]) == (3 / 8, 0)


def test_correct(cli):
    assert (
        cli("correct lm", stdin=" Teh  cat sat.\n\nhave a ncie day").out
        == " The  cat sat.\n\nhave a nice day\n"
    )
    reports = json.loads(cli("correct lm --measure --rate 0.2 --json", stdin="\n".join(TEXT)).out)
    assert reports["in_context"]["fixed"] > reports["word_by_word"]["fixed"] > 0.5


def test_score_by_token(cli):
    header, *rows = cli("score a0.arpa --per_token", stdin="\na \x1b[2J{}").out.splitlines()
    table = dict(
        zip(header.split(), zip(*(row.split("\t") for row in rows), strict=True), strict=True)
    )
    assert (table["line"], table["token"]) == (("2",) * 3, ("a", "\\x1b[2J{}", "</s>"))
    assert (table["order"], table["unknown"]) == (("2", "1", "1"), ("0", "1", "0"))
    assert sum(map(float, table["log_prob"])) == pytest.approx(-2.154902 * LN_10, 1e-5)
    assert sum(map(float, table["surprisal"])) == pytest.approx(2.154902 * math.log2(10), 1e-5)


def test_score_tables_keep_text_as_text(cli):
    text = 'a\tb\n\n"a\\ \x1b]0;\u202e\n'
    header, *rows = (
        row.split("\t") for row in cli("score a0.arpa --tsv", stdin=text).out.split("\n")[:-1]
    )
    assert header == ["line", "log_prob", "surprisal", "perplexity", "tokens", "oov", "text"]
    assert float(rows[0][3]) == pytest.approx(1.54151, 1e-5)
    assert rows[1] == ["2", "", "", "", "0", "0", ""]
    assert [rows[0][-1], *rows[2][-2:]] == ["a b", "2", '"a\\ \\x1b]0;\\u202e']
    objects = list(
        map(json.loads, cli("score a0.arpa --json --per_token", stdin=text).out.splitlines())
    )
    assert [one["text"] for one in objects] == text.split("\n")[:-1]
    assert [one["per_token"]["order"] for one in objects] == [[2, 2, 2], [], [1, 1, 1]]
    assert "\x1b]" not in cli("score a0.arpa --color", stdin=text).out


@pytest.mark.parametrize("form", ["", "--tsv", "--per_token", "--json --per_token", "--color"])
def test_score_survives_blank_and_impossible_lines(cli, form):
    sp.NGramLM(2, "mle").fit(["a b"]).save("mle")
    for text in ("\n\n", "b a\n"):
        status, out, _ = cli(f"score mle {form}", stdin=text)
        assert (status, "nan" in out) == (0, False)
    if "json" in form:
        assert json.loads(out, parse_constant=pytest.fail)["log_prob"] is None


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("generate lm --beam 2 --top_k 3", "--beam searches"),
        ("generate lm --temperature -1", "temperature"),
        ("generate lm --prompt a --prompts said", "not both"),
        ("predict lm -k 0 --text a", "k must"),
        ("predict lm --text ___,___", "one gap"),
        ("rescore lm said", "said, line 1"),
        ("rescore lm nbest --dev nbest", "--dev_references"),
        ("rescore lm nbest --references nbest", "nbest, line 2"),
        ("correct lm missing", "missing"),
        ("score lm said --tsv --json", "choose one"),
        ("score lm said --protocol stream --no_bos", "stream"),
    ],
)
def test_mistakes_get_one_line(cli, command, cause):
    status, out, err = cli(command)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
