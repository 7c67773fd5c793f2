import gzip
import io
import random

import pytest
import torch

import seqprob as sp
from seqprob.data import Tokenizer, as_corpus, encoding, sources
from seqprob.data.spans import SpanIndex, Spans

CLEAN = [["a", "b\u00a0c", "é"], ["x\u3000y", "z\u2028"], ["a"]]
TEXT = "".join(" ".join(sentence) + "\n" for sentence in CLEAN)


@pytest.fixture(params=["python", "kernel"])
def splitter(request, monkeypatch):
    monkeypatch.setattr(encoding, "_KERNEL_CHARACTERS", 0 if request.param == "kernel" else 10**9)


@pytest.mark.usefixtures("splitter")
@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("\n", " \t\n\n  \n "),
        TEXT.replace(" ", "\t "),
        TEXT[:-1],
        "".join(f"<s> {line} </s>\n" for line in TEXT.split("\n")[:-1]),
    ],
)
def test_files_as_people_save_them(write, text):
    assert list(sp.Corpus.read(write("t.txt", text))) == CLEAN


def test_every_source_gives_the_same_corpus(write, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    lines = TEXT.split("\n")
    with write("bom.txt", "\ufeff" + TEXT).open(encoding="utf-8") as file:
        given = [write("t.TXT.GZ", gzip.compress(TEXT.encode())), "-", file, lines, iter(lines)]
        for source in [*given, CLEAN, map(tuple, CLEAN), [lines[0], CLEAN[1], lines[2]]]:
            assert list(as_corpus(source, Tokenizer())) == CLEAN


def test_blocks_join_up(write, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_SIZE", 9)
    assert list(sp.Corpus.read(write("t.txt", TEXT * 5))) == CLEAN * 5
    tagged = [[("a", "X"), ("b", "Y")], [("b", "X")], [("c", "Z"), ("a", "Y")]]
    assert list(as_corpus(tagged * 99, Tokenizer())) == tagged * 99
    prose = write("p.txt", "One two\nthree four\nfive. Six\n\nSeven\n")
    assert [len(sentence) for sentence in sp.Corpus.read(prose, "prose")] == [6, 1, 1]


def test_the_word_table_agrees_with_a_dict_as_it_grows():
    draw = random.Random(0)
    stems = ["", "12345678", "12345678abcdefgh", "é\0"]
    words = [draw.choice(stems) + str(draw.randrange(40_000)) for _ in range(150_000)]
    index = SpanIndex(Spans.cut((" ".join(words) + "\n").encode())[0])
    expected = {word: i for i, word in enumerate(dict.fromkeys(words))}
    assert index.distinct.strings() == list(expected)
    assert index.ids.tolist() == [expected[word] for word in words]
    assert index.find(Spans.cut(f"12345678x {words[1]}\n".encode())[0]).tolist() == [-1, 1]


def test_a_newline_inside_a_given_string_is_a_space():
    assert list(sp.Corpus.from_sentences(["a\nb", "", "c\r\n"])) == [["a", "b"], [], ["c"]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.txt", "", "empty.txt is empty"),
        ("blank.txt", "\ufeff \n\n", "blank.txt is empty"),
        ("lm.txt", "\\data\\\nngram 1=5\n", "ARPA"),
        ("lm.safetensors", b"\xff", "a model"),
        ("wide.txt", "a b".encode("utf-16-le"), "--encoding"),
        ("latin.txt", "a\ncafé".encode("latin-1"), "line 2.*--encoding"),
    ],
)
def test_unusable_files_are_named(write, name, content, message):
    with pytest.raises(ValueError, match=message):
        sp.Corpus.read(write(name, content))


@pytest.mark.parametrize(
    "sentences",
    [[None], [b"a b"], [["a", 1]], [[1.5]], [[-1]], [[("a", "X"), "b"]], [[("a", "X")], "b"], 3],
)
def test_unusable_sentences_are_refused(sentences):
    with pytest.raises(ValueError, match=r"sentence|token"):
        as_corpus(sentences, Tokenizer())


def test_a_split_takes_long_blocks_and_loses_nothing():
    rest, held = sp.Corpus.from_sentences([[i] for i in range(4000)]).split(0.05)
    numbers = torch.tensor([sentence[0] for sentence in held])
    assert len(held) == 200
    assert (numbers.diff() > 1).sum() + 1 == len(held.document_offsets) - 1 == 2
    assert sorted([*rest, *held]) == [[i] for i in range(4000)]


def test_a_split_keeps_documents_whole(write):
    paths = [write(f"{i}.txt", f"d{i}\n" * (3 + i % 4)) for i in range(40)]
    rest, held = sp.Corpus.read(paths).split(0.1)
    rest_words, held_words = ({sentence[0] for sentence in part} for part in (rest, held))
    assert (len(held_words), len(rest_words), held_words & rest_words) == (4, 36, set())


@pytest.mark.parametrize("fraction", [0.001, 0.08, 0.3, 0.4, 0.9])
def test_a_split_has_the_size_that_was_asked_for(fraction):
    assert len(sp.Corpus.from_sentences(["a"] * 1000).split(fraction)[1]) == 1000 * fraction


def test_wrapping_keeps_the_words_and_the_documents():
    parts = [["a b c d e", ""], ["f g", "h i j"], ["k", ""]]
    corpus = sp.Corpus.concatenate(list(map(sp.Corpus.from_sentences, parts))).wrapped(2)
    assert list(map("".join, corpus)) == ["ab", "cd", "e", "", "fg", "hi", "j", "k", ""]
    assert corpus.document_offsets.tolist() == [0, 4, 7, 9]


def test_file_names_are_not_taken_for_sentences(write):
    with pytest.raises(ValueError, match="as Path objects"):
        as_corpus([str(write(name, "a b")) for name in ("a.txt", "b.txt")], Tokenizer())


def test_iterating_gives_each_sentence_across_runs():
    sentences = [[f"w{n}"] * (n * 997 % 3000 * (n % 4 > 0)) for n in range(21)]
    assert list(sp.Corpus.from_sentences(sentences)) == sentences
