import gzip

import numpy as np
import pytest

import seqprob as sp
from seqprob.data import sources, tagged


def rows(*lines):
    """CoNLL-U from `id|form|upos|xpos|feats`, with `;` for a bar. Other lines stay as they are."""

    def row(line):
        fields = [field.replace(";", "|") for field in line.split("|")] + ["_"] * 3
        return "\t".join([*fields[:2], "_", *fields[2:5], "0", "dep", "_", "_"])

    return "".join((row(line) if "|" in line else line) + "\n" for line in lines)


TREEBANK = rows(
    *("# newdoc id = a", "# text = zum Haus", "1-2|zum", "1|zu|ADP|APPR", "2|dem|DET|ART|Case=Dat"),
    *("2.1|geht|VERB|VVFIN", "3|Haus|NOUN|NN|Case=Dat;Number=Sing", ""),
    *("# newdoc id = b", "1|#|SYM|XY", "2|_|PUNCT|_", "3|10 000|NUM|CARD", ""),
    *("# text = no newdoc here", "1|zu|PART|PTKZU"),
)
UPOS = [
    [("zu", "ADP"), ("dem", "DET"), ("Haus", "NOUN")],
    [("#", "SYM"), ("_", "PUNCT"), ("10 000", "NUM")],
    [("zu", "PART")],
]
COLUMNS = (
    "-DOCSTART- -X- -X- O\n\nEU NNP B-NP B-ORG\n# # O O\n\n-DOCSTART- -X- -X- O\n\nyes UH O O\n"
)
INLINE = "1/2/CD //SYM Haus/Nn\n\nyes/UH\n"


def tags_of(corpus):
    return [tag for sentence in corpus for _, tag in sentence]


def test_conllu_gives_words_tags_and_documents(write):
    path = write("a.conllu", TREEBANK)
    corpus = sp.Corpus.read(path, tags="upos")
    assert list(corpus) == UPOS
    assert corpus.document_offsets.tolist() == [0, 1, 3]
    assert tags_of(sp.Corpus.read(path, tags="xpos"))[:5] == ["APPR", "ART", "NN", "XY", "_"]
    featured = tags_of(sp.Corpus.read(path, tags="upos+feats"))
    assert featured[:3] == ["ADP", "DET|Case=Dat", "NOUN|Case=Dat|Number=Sing"]


@pytest.mark.filterwarnings("ignore::seqprob.models.ngram.FallbackWarning")
def test_language_models_read_a_treebanks_words(write):
    words = [[word for word, _ in sentence] for sentence in UPOS]
    assert list(sp.Corpus.read(write("words.CONLLU", TREEBANK))) == words
    with pytest.raises(ValueError, match="no_extension is a CoNLL-U treebank"):
        sp.Corpus.read(write("no_extension", TREEBANK))
    path = write("a.conllu.gz", gzip.compress(TREEBANK.encode()))
    assert sp.perplexity(sp.NGramLM().fit(path), path).tokens == 10
    assert sp.Corpus.read(path, "characters")[2] == ["z", "u"]


def test_columns_by_name_or_number(write):
    path = write("a.txt", COLUMNS)
    corpus = sp.Corpus.read(path, tags="auto")
    assert list(corpus) == [[("EU", "B-ORG"), ("#", "O")], [("yes", "O")]]
    assert corpus.document_offsets.tolist() == [0, 1, 2]
    for tags, first in [("pos", "NNP"), ("chunk", "B-NP"), ("ner", "B-ORG"), (-2, "B-NP")]:
        assert sp.Corpus.read(path, tags=tags)[0][0] == ("EU", first)
    underscored = write("c.txt", "a D_1 B_NP\nb N_1 I_NP\n\n")
    assert tags_of(sp.Corpus.read(underscored, tags="auto")) == ["B_NP", "I_NP"]
    tabbed = write("b.tsv", "# a comment\nNew York\tPROPN\n#\tSYM\n")
    assert list(sp.Corpus.read(tabbed, tags="auto")) == [[("New York", "PROPN"), ("#", "SYM")]]


def test_a_token_is_split_at_its_last_separator(write):
    corpus = sp.Corpus.read(write("a.txt", INLINE), tags="auto")
    assert list(corpus) == [[("1/2", "CD"), ("/", "SYM"), ("Haus", "Nn")], [("yes", "UH")]]
    corpus = sp.Corpus.read(write("b.txt", "and/or_CC a_b_NN ._.\n"), tags="auto")
    assert corpus[0] == [("and/or", "CC"), ("a_b", "NN"), (".", ".")]


@pytest.mark.parametrize("text", [TREEBANK, COLUMNS, INLINE], ids=["conllu", "columns", "inline"])
def test_line_ends_and_block_edges_change_nothing(text, write, monkeypatch):
    expected = sp.Corpus.read(write("plain", text), tags="auto")
    messy = "\ufeff\n" + text.replace("\n\n", "\n\t\n\n").replace("\n", " \r\n").rstrip()
    assert list(sp.Corpus.read(write("messy", messy), tags="auto")) == list(expected)
    monkeypatch.setattr(sources, "BLOCK_SIZE", 45)
    place = expected.tag_place
    pieces = sp.Corpus.read(write("thrice", (text + "\n") * 3), tags=place)
    assert list(pieces) == list(expected) * 3
    assert len(pieces.document_offsets) == (2 if text is INLINE else 7)


@pytest.mark.parametrize(
    ("name", "text", "tags", "message"),
    [
        ("a.txt", "a/B\n1/2/CD //SYM Haus/Nn oops\n", "auto", "a.txt, line 2: .* not 'oops'"),
        ("a.txt", "a/B /C d/\n", "word/TAG", "line 1: .* not '/C'"),
        ("a.txt", "a B\nc D\ng H\n\ne\n", "auto", "line 5: expected 2 columns"),
        ("a.txt", "a B\n", 3, "no tags in column 3"),
        ("a.txt", "a\nb\n", -1, "line 1: this word has no tag"),
        ("a.txt", "just some words\nand then a few more\n", "auto", "shows no tags"),
        ("a.txt", "a/B\n", "lemma", "tags must be one of"),
        ("a.txt", "a/B\n", "upos", "line 1: expected 10 columns"),
        ("a.txt", " \n\n", "auto", "is empty"),
        ("a.conllu", "# only a comment\n", "upos", "is empty"),
        ("a.conllu", TREEBANK, "word/TAG", "is a CoNLL-U treebank"),
        ("a.conllu", TREEBANK + "2 zu _ X\n", "upos", "line 16: expected 10 columns"),
        ("a.conllu", rows("1|a|X", "1|b|X"), "upos", "line 2: word numbers start again"),
        ("a.conllu", rows("1|a|X", "two|b|X"), "upos", "line 2: 'two' is no word number"),
        ("a.conllu", rows("1|a|X", "2||X"), "upos", "line 2: a column is empty"),
        ("a.conllu", rows("1|a|X", "2|b"), "upos", "line 2: this word has no UPOS"),
        ("a.conllu", rows("1|a|X"), "xpos", "line 1: this word has no XPOS"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(name, text, tags, message, write):
    with pytest.raises(ValueError, match=message):
        sp.Corpus.read(write(name, text), tags=tags)


def test_line_numbers_run_on_through_blocks(write, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_SIZE", 16)
    with pytest.raises(ValueError, match="line 61: expected 2"):
        sp.Corpus.read(write("a.txt", "a B\nc D\n\n" * 20 + "oops\n"), tags=2)


def retagged(text, tags, names):
    layout = tagged.choose_layout("a", text, tags)
    blocks = map(layout.parse, tagged.sentence_runs("a", [text], layout))
    return "".join(layout.retag(b, np.arange(len(b.words)) % len(names), names) for b in blocks)


def test_all_else_survives_when_tags_are_written_back():
    before = rows("# zum", "1-2|zum", "1|zu", "2|dem|OLD|ART|A=b", "2.1|geht|VERB", "3|Haus")
    after = rows(
        "# zum", "1-2|zum", "1|zu|É|_|C=d", "2|dem|X|ART", "2.1|geht|VERB", "3|Haus|É|_|C=d"
    )
    assert retagged(before, "upos+feats", ["É|C=d", "X"]) == after
    assert retagged("-DOCSTART- O\n\na B\nc D\n", -1, ["X"]) == "-DOCSTART- O\n\na B X\nc D X\n"
    assert retagged("1/2/CD  b/C\n", "word/TAG", ["X", "YY"]) == "1/2/X  b/YY\n"


@pytest.mark.parametrize("tags", ["upos", "xpos", "upos+feats", "word/TAG", "word_TAG", 2])
def test_what_is_written_reads_back(tags, tmp_path):
    sentences = [[("1/2", "A|b=c"), ("#", "B"), ("_", "C$")], [("é", "B")]]
    sp.Corpus.from_sentences(sentences).write(tmp_path / "a.gz", tags)
    assert list(sp.Corpus.read(tmp_path / "a.gz", tags=tags)) == sentences


@pytest.mark.parametrize("pair", [("10 000", "NUM"), ("a", "B/C"), ("", "B")])
def test_what_would_not_read_back_is_not_written(pair, tmp_path):
    with pytest.raises(ValueError, match="cannot be written as word/TAG"):
        sp.Corpus.from_sentences([[pair]]).write(tmp_path / "a.txt")
    assert not list(tmp_path.iterdir())


def test_tags_are_mapped(write):
    path = write("a.txt", "Dogs/NNS can/MD bark/VB ./.\n")
    universal = sp.Corpus.read(path, tags="auto", tag_map="universal")
    assert tags_of(universal) == ["NOUN", "VERB", "VERB", "."]
    assert universal.packed.tag_names == ("NOUN", "VERB", ".")
    own = write("map", "NNS\tN\nMD V\n\nVB V\n. P\n")
    assert tags_of(sp.Corpus.read(path, tags="auto", tag_map=own)) == ["N", "V", "V", "P"]
    for bad, message in [
        ({"NNS": "N", ".": "P"}, "lacks 'MD', 'VB'"),
        (write("twice", "MD V\nMD AUX\n"), "line 2: expected a tag and its new name"),
        ({"MD": 1}, "strings"),
    ]:
        with pytest.raises(ValueError, match=message):
            sp.Corpus.read(path, tags="auto", tag_map=bad)


def test_spaces_around_a_field_are_no_part_of_it(write):
    corpus = sp.Corpus.read(write("a.tsv", " New York \t PROPN\nis  \tAUX\n \tSPACE\n"), tags=2)
    assert list(corpus) == [[("New York", "PROPN"), ("is", "AUX"), (" ", "SPACE")]]


def test_a_table_with_every_field_in_quotes_is_refused(write):
    with pytest.raises(ValueError, match="quotes around every field"):
        sp.Corpus.read(write("a.tsv", '"a"\t"X"\n"b"\t"Y"\n'), tags="auto")
    assert sp.Corpus.read(write("b.tsv", '"\t"\n'), tags="auto")[0] == [('"', '"')]
