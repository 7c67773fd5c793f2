"""A fit in parts gives the model that counting the whole text at once gives."""

import errno
import io
import os
import random
import re
import subprocess
import sys

import psutil
import pytest
import torch

import seqprob as sp
from seqprob.cli.main import main
from seqprob.models.ngram import FallbackWarning
from seqprob.models.ngram.smoothers import BY_NAME, Smoother, Tunable
from seqprob.runtime.budget import parse_size
from tests.models.ngram.parts import assert_same_model, small_parts
from tests.samples import zipf_sentences

TRAIN, VALID = zipf_sentences(700, seed=4, words=600), zipf_sentences(150, seed=1, words=700)
TUNED = [{"name": n, "tune": True} for n in ("kneser_ney_backoff", "modified_kneser_ney")]


def whole(train, valid=None, order=4, vocabulary=None, tokenizer=None, **settings):
    counts = sp.NGramCounts(train, order, vocabulary, tokenizer)
    return sp.NGramLM(order, **settings).fit(counts, valid)


def check(train, valid=None, order=4, sizes=(), **settings):
    with small_parts(*sizes):
        found = sp.NGramLM(order, **settings).fit(train, valid)
    assert_same_model(found, whole(train, valid, order, **settings))


@pytest.mark.parametrize("cutoffs", [0, [0, 1, 2]], ids=["all", "cutoffs"])
@pytest.mark.parametrize("smoothing", [*BY_NAME, *TUNED], ids=str)
def test_every_smoother(smoothing, cutoffs):
    check(TRAIN, VALID if cutoffs else None, smoothing=smoothing, cutoffs=cutoffs)


def test_tuning_in_pieces(monkeypatch):
    expected = whole(TRAIN, order=3, smoothing=TUNED[0])
    monkeypatch.setattr("seqprob.models.ngram.tuning._WHOLE_ROWS", 300)
    assert_same_model(whole(TRAIN, order=3, smoothing=TUNED[0]), expected)


def test_a_users_smoother():
    class Mine(Smoother):
        def parameters(self, level):
            return {"beta": Tunable(1.0), "most": len(level.counts_of_counts)}

        def passed_down(self, counts):
            return counts.double().sqrt()

        def split(self, ngrams, beta, most):
            return ngrams.counts, beta + ngrams.sum(ngrams.counts == 1) + 1 / most

    check(TRAIN, smoothing=Mine())


@pytest.mark.parametrize(("order", "cutoffs"), [(1, 0), (2, 1), (3, 1000), (14, 0)])
def test_orders_and_cutoffs_that_leave_nothing(order, cutoffs):
    check(TRAIN, order=order, cutoffs=cutoffs)


def test_one_page_and_one_run():
    check(TRAIN, sizes=(10**6, 10**6, 10**6, 10**6))


SKEWED = {
    "one word": ["a"],
    "one common word": [f"the w{i} the the w{i % 900}" for i in range(1200)],
    "one repeated line": ["so it goes on"] * 900,
    "one huge line": [" ".join(TRAIN) + " </s> <s> <unk> end"],
    "one word all over": [" ".join(["a"] * 4000)],
    "short lines": [f"w{i}" for i in range(2000)],
}


@pytest.mark.parametrize("name", SKEWED)
def test_skewed_text(name, write):
    check(write("train.txt", "\n".join(SKEWED[name])), sizes=(900, 100, 300, 500))


@pytest.mark.parametrize(
    "tokenizer", ["characters", "prose", sp.Tokenizer(lowercase=True), "subwords"], ids=str
)
def test_tokenizers(tokenizer, write, subword_tokenizer):
    draw, words = random.Random(0), ["the", "The", "cats", "sat.", "Dog,", "\u00e9", "e\u0301"]
    lines = [" ".join(draw.choices(words, k=draw.choice([0, 3, 9, 400]))) for _ in range(20)]
    tokenizer = subword_tokenizer if tokenizer == "subwords" else tokenizer
    check(write("train.txt", "\n".join(lines)), tokenizer=tokenizer, sizes=(1500, 400, 700, 300))


def test_other_kinds_of_corpus():
    vocabulary = sp.Vocabulary.of([f"w{i}" for i in range(50, -1, -1)] + ["unused"])
    check(TRAIN, vocabulary=vocabulary)
    check(vocabulary.encode([*TRAIN, ""]), vocabulary.encode(VALID), vocabulary=vocabulary)
    check(sp.Corpus.from_sentences(TRAIN).split(0.3)[1])
    check([[int(word[1:]) for word in line.split()] for line in TRAIN])


def test_one_long_line_is_tuned_as_in_memory(monkeypatch):
    monkeypatch.setattr("seqprob.models.ngram.excerpts.HELD_OUT_TOKENS", 200)
    check([" ".join(TRAIN)], smoothing="dirichlet")
    check(TRAIN, [" ".join(VALID)], smoothing="dirichlet")


def test_counts_and_rows_are_wide_in_a_text_of_over_two_billion_tokens(monkeypatch):
    monkeypatch.setattr("seqprob.models.ngram.partitioned.runs.NARROW_TOKENS", 100)
    check(TRAIN, cutoffs=[0, 1])


def test_the_limit_of_rows_counts_only_listed_ngrams(monkeypatch):
    limit = sum(whole(TRAIN, cutoffs=1).ngram_counts)
    monkeypatch.setattr("seqprob.ops.trie.tables.MAX_ROWS", limit)
    with small_parts(run=200):
        assert sum(sp.NGramLM(4, cutoffs=1).fit(TRAIN).ngram_counts) == limit
        with pytest.raises(ValueError, match=f"at most {limit:,} n-grams.*use cutoffs"):
            sp.NGramLM(4).fit(TRAIN)


@pytest.mark.parametrize("name", ["lm.safetensors", "lm.arpa.gz"])
def test_standard_input_with_a_cut_vocabulary(name, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("\n".join(TRAIN).encode())))
    with small_parts():
        assert main(["fit", "ngram", "-", "--min-count=2", f"--output={tmp_path / name}"]) == 0
    expected = whole(TRAIN, order=3, vocabulary=sp.Vocabulary.fit(TRAIN, min_count=2))
    torch.testing.assert_close(sp.load(tmp_path / name).score(VALID), expected.score(VALID))
    assert os.listdir(tmp_path) == [name]


def open_files(folder):
    process = psutil.Process()
    held = [os.readlink(entry.path) for entry in os.scandir(f"/proc/{process.pid}/fd")]
    return [path for path in held if path.startswith(str(folder))]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("writes", [0, 40, 200])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failure_leaves_no_file(error, writes, tmp_path, write, monkeypatch, capsys):
    train, output, folder = write("train.txt", "\n".join(TRAIN)), write("lm", "old"), tmp_path / "t"
    folder.mkdir()
    left, pwrite = iter(range(writes)), os.pwrite

    def fail_later(*arguments):
        if next(left, None) is None:
            raise error
        return pwrite(*arguments)

    monkeypatch.setattr(os, "pwrite", fail_later)
    with small_parts():
        status = main(["fit", "ngram", str(train), f"--output={output}", f"--temp-dir={folder}"])
    if isinstance(error, OSError):
        assert status == 2
        assert f"{folder}: No space left for temporary files; choose" in capsys.readouterr().err
    else:
        assert status == 130
    assert output.read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["lm", "t", "train.txt"]
    assert not os.listdir(folder) + open_files(folder)


def test_a_fallback_is_reported_at_the_call():
    with small_parts(), pytest.warns(FallbackWarning, match="order 1, 2, 3 are") as caught:
        sp.NGramLM(4).fit(["a"] * 9)
    assert caught[0].filename == __file__


def test_mistakes_show_before_the_text_is_read(tmp_path):
    def unread():
        raise AssertionError
        yield

    with pytest.raises(ValueError, match=r"100M is too small.*needs about \d+(\.\d)?[MG]"):
        sp.NGramLM().fit(unread(), memory="100M")
    with pytest.raises(FileNotFoundError, match="temporary files"):
        sp.NGramLM().fit(unread(), temp_dir=tmp_path / "missing")


def test_long_words_count_against_the_budget(monkeypatch):
    monkeypatch.setattr("seqprob.runtime.budget.resident_bytes", lambda: 0)
    lines = ["\u8a9e" * 1000 + str(i) for i in range(9000)]
    with pytest.raises(ValueError, match="9,000 long words"):
        sp.NGramLM().fit(lines, memory="240M")


def test_by_default_the_free_memory_decides(monkeypatch):
    train = TRAIN * 12
    expected = whole(train, order=30)
    monkeypatch.setattr("seqprob.runtime.budget.free_bytes", lambda device: 200 << 20)
    monkeypatch.setattr(sp.NGramCounts, "of_stream", None)
    assert_same_model(sp.NGramLM(30).fit(train), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is in Linux's unit")
def test_the_process_stays_within_the_budget_that_it_names(tmp_path):
    text = tmp_path / "train.txt"
    words = torch.randint(1000, (20_000, 50), generator=torch.Generator().manual_seed(0))
    text.write_text("\n".join(" ".join(map(str, line)) for line in words.tolist()))
    # In one process, as a second would be slower, and a child inherits its parent's peak.
    script = f"""
import re, seqprob as sp
lm, arguments = sp.NGramLM(12), ({str(tmp_path / "lm")!r}, {str(text)!r})
try:
    lm.fit_to_file(*arguments, memory="1M")
except ValueError as error:
    print(budget := str(error).split()[-1])
lm.fit_to_file(*arguments, memory=budget)
print(open("/proc/self/status").read())
"""
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert int(re.search(r"VmHWM:\s*(\d+)", out.stdout)[1]) << 10 < parse_size(
        out.stdout.split()[0]
    )
    assert sum(sp.load(tmp_path / "lm").ngram_counts) > 9_000_000
