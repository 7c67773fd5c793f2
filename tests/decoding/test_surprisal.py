import json
import math

import pyarrow as pa
import pytest

import seqprob as sp
from seqprob.decoding import surprisal
from seqprob.decoding.surprisal_formats import coloured
from seqprob.decoding.surprisal_tables import map_scored
from seqprob.evaluation.scoring import event_scores
from tests.decoding.models import TEXT, fitted

LINES = ["", "the catalog came", "", "a zebra", "the cat sat on the mat"]


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    for name in ("_BLOCK_BYTES", "_SLOW_BLOCK_BYTES"):
        monkeypatch.setattr(f"seqprob.decoding.surprisal_tables.{name}", 24)


def columns(*args, **kwargs):
    return pa.concat_tables(surprisal(*args, **kwargs)).to_pydict()


@pytest.mark.parametrize("ends", [True, False])
def test_lines_and_tokens_agree_with_the_model(any_model, write, ends):
    path, filled = write("text", "\n".join(LINES)), [line for line in LINES if line]
    lines, tokens = (columns(any_model, path, each, bos=ends, eos=ends) for each in (False, True))
    assert (lines["line"], lines["text"]) == ([1, 2, 3, 4, 5], LINES)
    scores = iter(any_model.score(filled, ends, ends).tolist())
    assert lines["log_prob"] == pytest.approx(
        [next(scores) if s else None for s in LINES], abs=1e-3
    )
    expected = any_model.score_tokens(filled, ends, ends)
    assert tokens["token"] == [token for one in expected for token in one.tokens]
    bits = [-value / math.log(2) for one in expected for value in one.log_probs.tolist()]
    assert tokens["surprisal"] == pytest.approx(bits, abs=1e-3)
    assert lines["tokens"] == [tokens["line"].count(line) for line in lines["line"]]
    assert tokens["word"][-1] == 6 + ends


@pytest.mark.parametrize("protocol", ["sentence", "stream"])
def test_sentences_score_as_the_lines_of_a_file_do(write, protocol):
    model, path = sp.CacheLM().fit(TEXT), write("text", "\n".join(LINES))
    expected = columns(model, path, True, protocol=protocol)
    sentences = (line.replace(" ", "\n", 1) for line in LINES)
    assert columns(model, sentences, True, protocol=protocol) == expected
    assert columns(model, [path], True, protocol=protocol) == expected


def test_colours_go_to_whole_words(good_model, write):
    path = write("text", "have a nice cold\n\nhave a nice day\n")
    odd, blank, usual = "".join(
        map_scored(coloured, good_model, path, "sentence", True, True)
    ).splitlines()
    assert (blank, usual.split()[-1]) == ("", "\x1b[32mday\x1b[0m")
    assert odd.split()[-1].endswith("mcold\x1b[0m")
    assert not odd.split()[-1].startswith("\x1b[32m")


def test_the_stream_protocol_carries_state_through_blocks_and_not_across_documents(write):
    model = sp.MixtureLM([fitted("words"), sp.CacheLM().fit(TEXT)]).fit(valid=TEXT[:14])
    rows = [json.dumps({"text": "\n".join(lines)}) for lines in (LINES, ["", ""], LINES[3:])]
    paths = [write("a.txt", "\n".join(LINES * 3)), write("b.jsonl", "\n".join(rows))]
    source = sp.TextFiles(paths)
    streamed = columns(model, source, True, protocol="stream")["log_prob"]
    assert streamed == pytest.approx(event_scores(model, source, "stream").tolist(), abs=1e-4)
    assert streamed != pytest.approx(columns(model, source, True)["log_prob"], abs=1e-4)
    assert columns(model, source, protocol="stream")["text"] == columns(model, source)["text"]
