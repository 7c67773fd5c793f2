import base64
import csv
import io
import math
from collections import Counter
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import seqprob as sp
from seqprob.experiments.tables import Table, to_csv
from tests.experiments.texts import TEST, TRAIN, VALID

WORD = '"><script>alert(1)</script>'
NAMES = ["<img src=x onerror=a>", "=1+1", "_$\\frac$ | 模型\x1b[2J"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("output")


@pytest.fixture(scope="module")
def hostile(folder):
    texts = ([line.replace("w0", WORD) for line in text] for text in (TRAIN, VALID, TEST))
    models = {name: sp.NGramLM(order) for order, name in enumerate(NAMES, 1)}
    with pytest.warns(UserWarning, match="font lacks"):
        return sp.compare(*texts, models, learning_curve=[0.5], output=folder)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text.append(data)


def test_the_page_is_whole_and_its_text_stays_text(hostile, folder):
    source = (folder / "report.html").read_text("utf-8")
    page = Page(source)
    sections = [attrs.get("id") for tag, attrs in page.tags if tag == "section"]
    assert sections == ["ranking", "wins", "cost", "learning", "disagreement", "samples"]
    assert {WORD, *NAMES[:2]} <= set(page.text)
    assert not {"script", "link", "a", "iframe"} & {tag for tag, _ in page.tags}
    assert not any(mark in source for mark in ("\x1b", "url(", "@import"))
    images = [attrs["src"] for tag, attrs in page.tags if tag == "img"]
    assert len(images) == len(list((folder / "figures").glob("*.pdf"))) == 5
    for image in images:
        svg = base64.b64decode(image.removeprefix("data:image/svg+xml;base64,"), validate=True)
        assert "_$\\frac$ | 模型\\x1b[2J" in "".join(ElementTree.fromstring(svg).itertext())


def test_names_stay_text_in_the_terminal_a_notebook_and_a_spreadsheet(hostile, folder):
    assert "模型\\x1b[2J" in str(hostile)
    shown = Page(hostile._repr_html_())
    assert NAMES[0] in shown.text
    assert "img" not in dict(shown.tags)
    for name in ("results.csv", "documents.csv"):
        lines = csv.DictReader(io.StringIO((folder / name).read_text("utf-8")))
        figures = {line["name"]: float(line["perplexity"]) for line in lines}
        assert figures["'=1+1"] == pytest.approx(hostile["=1+1"].value)
    assert to_csv([[-1.5, " @a", "a;-b", "a-b"]]) == "-1.5,' @a,a;'-b,a-b\n"


def test_markdown_and_latex_are_escaped():
    table = Table(["a", "b"], [["[x]|*y* <b>_", "∞"], ["\\input{z} 5% & $--^", "1–2"]])
    assert table.to_markdown().splitlines()[2] == r"| \[x\]\|\*y\* \<b\>\_ | ∞ |"
    assert table.to_latex().splitlines()[4:6] == [
        r"{[}x]\textbar{}{*}y{*} \textless{}b\textgreater{}\_ & $\infty$ \\",
        r"\textbackslash{}input\{z\} 5\% \& \$-{}-\textasciicircum{} & 1--2 \\",
    ]


def test_figures_show_the_rows_figures(hostile):
    lines = hostile.figures()["size"].axes[0].lines
    points = {tuple(point) for line in lines for point in line.get_xydata()}
    assert points == {(row.size_bytes, row.value) for row in hostile.rows}


def test_words_are_grouped_by_their_frequency_and_their_longest_ngram():
    result = sp.compare(TRAIN, VALID, TEST, [sp.NGramLM(1), sp.NGramLM(3)], samples=0)
    row, seen = result.best, Counter()
    for line in TRAIN:
        words = ["<s>", *line.split(), "</s>"]
        seen.update(tuple(words[i:j]) for j in range(len(words) + 1) for i in range(j))
    frequency, longest = {}, {}
    for scores in row.model.score_tokens(TEST):
        words = ["<s>", *scores.tokens]
        for end, bits in enumerate((-scores.log_probs / math.log(2)).tolist(), 2):
            matched = min(5, sum(tuple(words[i:end]) in seen for i in range(end)))
            longest.setdefault({0: "none", 5: "5+"}.get(matched, str(matched)), []).append(bits)
            if 2 <= seen[words[end - 1],] <= 9:
                frequency.setdefault("2–9", []).append(bits)
    for name, expected in {"frequency": frequency, "ngram": longest}.items():
        breakdown = result.analysis.breakdowns[name]
        assert sum(breakdown.tokens) == row.report.tokens
        for label, bits in expected.items():
            place = breakdown.labels.index(label)
            assert breakdown.tokens[place] == len(bits)
            assert breakdown.costs[row][place] == pytest.approx(sum(bits) / len(bits), 1e-5)

    gaps = (result.rows[0].model.score(TEST) - result.rows[1].model.score(TEST)).abs().tolist()
    scaled = [gap / (len(line.split()) + 1) ** 0.5 for gap, line in zip(gaps, TEST, strict=True)]
    assert result.analysis.disagreements[0].sentence == scaled.index(max(scaled))


@pytest.mark.parametrize("subwords", [False, True])
def test_letters_and_subwords_count_for_their_word(subword_tokenizer, subwords):
    text = ["the cats sat", "dogs never sat", "the dog"]
    model = sp.NGramLM(2, tokenizer=subword_tokenizer if subwords else "characters")
    result = sp.compare(text * 2, text, text, {"pieces": model}, samples=0)
    sizes = [1, 2, 1, 1, 2, 1, 1, 1, 1, 1, 1] if subwords else [4, 5, 3, 1, 5, 6, 3, 1, 4, 3, 1]
    own = result.best.measurement.costs / math.log(2)
    expected = [float(word.sum()) for word in own.split(sizes)]
    assert result.analysis.costs[result.best].tolist() == pytest.approx(expected, 1e-5)
