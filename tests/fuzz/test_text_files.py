"""Whatever a file holds, it is read as a plain Python reader would read it, or refused by name."""

import json
import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqprob as sp
from seqprob.data import Tokenizer, corpus_blocks, pending_blocks
from seqprob.data.sources import TagRequest
from tests.fuzz.strategies import damaged, seeded
from tests.samples import A0

TRIGRAMS = A0.replace("ngram 2=3\n", "ngram 2=3\nngram 3=2\n").replace(
    "\\end\\", "\\3-grams:\n-0.1\t<s> a b\n-0.2\tb a b\n\n\\end\\"
)
CONLLU = "# newdoc\n# text = zum\n" + "".join(
    "\t".join([*row.split("|"), *"______"]) + "\n" if row else "\n"
    for row in ["1-2|zum|_|_", "1|zu|_|ADP", "2|dem|_|DET", "2.1|x|_|X", "", "1|10 000|_|NUM", ""]
)
SIZES = st.sampled_from([12, 50])


def lines_of(data):
    text = data.decode().replace("\r\n", "\n").replace("\r", "\n")
    return [line.removeprefix("\ufeff").rstrip(" \t") for line in text.split("\n")]


def fields(line):
    return re.findall(r"[^ \t]+", line)


def paragraphs(data):
    return [part.split("\n") for part in re.split(r"\n\n+", "\n".join(lines_of(data)).strip("\n"))]


def plain_inline(data):
    return [[tuple(token.rsplit("/", 1)) for token in fields(line)] for line in lines_of(data)]


def plain_conllu(data):
    def cells(line):
        return [cell.strip(" ") or cell for cell in line.split("\t")]

    return [
        [(row[1], row[3]) for row in map(cells, lines) if row[0].isdigit()]
        for lines in paragraphs(data)
    ]


def plain_columns(data):
    sentences = [[]]
    for line in lines_of(data):
        if not line or line.startswith("-DOCSTART-"):
            sentences.append([])
        elif len(row := fields(line)) == 3:
            sentences[-1].append((row[0], row[2]))
        else:
            assert line.startswith("#")
    return sentences


def plain_json(data):
    texts = [json.loads(line, strict=False)["text"] for line in lines_of(data) if line.strip()]
    lines = [line for text in texts for line in re.split(r"[\r\n]", text or "")]
    return [fields(re.sub(r"^[ \t]*<s>(?![^ \t])|(?<![^ \t])</s>[ \t]*$", "", s)) for s in lines]


FORMATS = {
    "a.conllu": (CONLLU * 2, "upos", plain_conllu),
    "inline": ("a/X 1/2/CD //SYM\n\né/Y b/X\n" * 2, "word/TAG", plain_inline),
    "columns": ("-DOCSTART- - O\n\n" + "a X O\n# Y B\né X I\n\n" * 4, -1, plain_columns),
    "a.jsonl": ('{"id": 1, "text": "a b\\nc \\u00e9"}\n{"text": "d"}\n' * 2, None, plain_json),
}


def outcome(path, tags, size):
    request = None if tags is None else TagRequest(tags)
    try:
        blocks = list(corpus_blocks(path, Tokenizer(), tags=request, block_size=size))
    except ValueError as error:
        return str(error)
    corpus = sp.Corpus.concatenate(blocks)
    return [list(corpus[a:b]) for a, b in pairwise(corpus.document_offsets.tolist())]


@pytest.mark.parametrize("name", FORMATS)
@seeded(30)
@given(data=st.data(), size=SIZES)
def test_a_damaged_corpus_is_read_plainly_or_refused(write, name, data, size):
    text, tags, plainly = FORMATS[name]
    path = write(name, content := data.draw(damaged(text)))
    whole = outcome(path, tags, None)
    if isinstance(whole, str):
        assert whole.startswith(str(path))
        assert isinstance(outcome(path, tags, size), str) or b"\0" in content
    else:
        assert [s for document in whole for s in document] == list(filter(None, plainly(content)))
        assert outcome(path, tags, size) == whole


@pytest.mark.parametrize("name", list(FORMATS)[:3])
@seeded(10)
@given(data=st.data())
def test_recognising_a_layout_ends_in_tags_or_a_message(write, name, data):
    path = write("unnamed", data.draw(damaged(FORMATS[name][0])))
    result = outcome(path, "auto", None)
    assert result.startswith(str(path)) if isinstance(result, str) else len(result[0][0][0]) == 2


@seeded(50)
@given(
    pieces=st.lists(st.sampled_from([*"aB.é語。\u0301 \t\n\r\ufeff", "Dr. ", "<s>", " </s>"])),
    kind=st.sampled_from(["whitespace", "characters", "prose"]),
    size=st.integers(1, 12),
)
def test_the_size_of_blocks_changes_no_token(write, pieces, kind, size):
    path, tokenizer = write("a.txt", "x " + "".join(pieces) * 3), Tokenizer(kind)
    sentences, goes_on = [], False
    for block in pending_blocks(path, tokenizer, block_size=size, cut_lines=True):
        own = list(block.read())
        if goes_on:
            sentences[-1] += own.pop(0)
        sentences, goes_on = sentences + own, block.unfinished
    assert sentences == list(sp.Corpus.read(path, tokenizer))


def plain_arpa_score(data, words):
    """log10 P of a sentence, straight from the lines of the file."""
    entries, order = {}, 0
    for line in lines_of(data):
        if title := re.fullmatch(r"\s*\\(?:(\d)-grams:|end\\)", line):
            if not (order := int(title[1] or 0)):
                break
        elif order and (row := fields(line)):
            logs = [float(field) for field in [row[0], *row[order + 1 :], "0"][:2]]
            logs = [log if log > -99 else float("-inf") for log in logs]
            entries[tuple(row[1 : order + 1])] = min(logs[0], 0), logs[1]

    def log_prob(ngram):
        if ngram in entries or len(ngram) == 1:
            return entries.get(ngram, [float("-inf")])[0]
        return entries.get(ngram[:-1], (0, 0))[1] + log_prob(ngram[1:])

    tokens = ("<s>", *(word if (word,) in entries else "<unk>" for word in words), "</s>")
    return sum(log_prob(tokens[max(end - 2, 0) : end + 1]) for end in range(1, len(tokens)))


@seeded(80)
@given(content=damaged(TRIGRAMS))
def test_a_damaged_arpa_file_scores_as_it_says_or_is_refused(write, content):
    path = write("a.arpa", content)
    try:
        lm, problem = sp.load(path), None
    except ValueError as error:
        problem = str(error)
    if problem is not None:
        assert problem.startswith(str(path))
        return
    for words in (["a", "b"], ["b", "a", "b", "z"], []):
        log10 = float(lm.score([words])) / 2.302585093
        assert log10 == pytest.approx(plain_arpa_score(content, words), abs=1e-3)
