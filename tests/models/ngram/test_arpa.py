import gzip
import math
import random

import pytest
import torch

import seqprob as sp
from seqprob.models.ngram.arpa import reader
from tests.samples import A0, A0_LOG10_SCORES, C0, LN_10, zipf_sentences

TRAIN, TEST = zipf_sentences(400, seed=0), zipf_sentences(50, seed=1, words=400)


def log10_scores(lm, sentences):
    return (lm.score(list(sentences)) / LN_10).tolist()


def with_entries(order, *lines, text=A0):
    """A0 with more n-grams of an order that it has, or of the next."""
    title, added = f"\\{order}-grams:\n", "".join(f"{line}\n" for line in lines)
    if title in text:
        count = int(text.split(f"ngram {order}=")[1].split()[0])
        text = text.replace(f"ngram {order}={count}", f"ngram {order}={count + len(lines)}")
        return text.replace(title, title + added)
    text = text.replace("\n\n\\1-grams", f"\nngram {order}={len(lines)}\n\n\\1-grams")
    return text.replace("\\end\\", f"{title}{added}\n\\end\\")


DIALECTS = {
    "plain": A0,
    "spaces": A0.replace("\t", "  "),
    "padded counts": A0.replace("ngram 1=5", "ngram  1=   5"),
    "no blank lines": A0.replace("\n\n", "\n"),
    "many blank lines": A0.replace("\n", " \n\n"),
    "crlf": A0.replace("\n", "\r\n"),
    "bom": "\ufeff" + A0,
    "no last newline": A0[:-1],
    "prose": "Made on a Tuesday.\nIts \\data\\ follows \\1-grams: too\n\n" + A0 + "The end.\n",
    "capitals": A0.replace("<unk>", "<UNK>"),
    "exponents": A0.replace("-0.39794", "-3.9794E-01").replace(
        "-1\t", "-1.000000000000000000000\t"
    ),
    "kenlm's <s>": A0.replace("-99", "0"),
    "irstlm's <s> <s>": with_entries(
        3, "-0.2 <s> <s> a", text=with_entries(2, "-0.5 <s> <s> -0.1")
    ),
    "empty top order": A0.replace("ngram 2=3", "ngram 2=3\nngram 3=0"),
    "top-order weights": A0.replace("a b\n", "a b\t0.0\n"),
}


@pytest.mark.parametrize("block_bytes", [16, 10**6])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialects(dialect, block_bytes, write, monkeypatch):
    monkeypatch.setattr(reader, "_BLOCK_BYTES", block_bytes)
    lm = sp.load(write("lm.arpa", DIALECTS[dialect]))
    assert log10_scores(lm, A0_LOG10_SCORES) == pytest.approx(list(A0_LOG10_SCORES.values()), 1e-6)
    assert lm.next_log_probs(["", "a", "b"]).exp().sum(1).tolist() == pytest.approx([1] * 3, 1e-5)


@pytest.mark.parametrize("name", ["lm.ARPA.gz", "lm.lm.gz"])
def test_compressed(name, write):
    lm = sp.load(write(name, gzip.compress(A0.encode())))
    assert log10_scores(lm, ["<s> a b </s>"]) == pytest.approx([-0.563838])


@pytest.mark.parametrize("word", ["-0.5", "x\u00a0y", "x\u3000y", "x\u2028y", "\\end\\", "e\u0301"])
def test_odd_words(word, write):
    lm = sp.load(write("lm.arpa", A0.replace("b", word)))
    assert log10_scores(lm, [f"a {word}", f"{word} a"]) == pytest.approx([-0.563838, -2.522879])


def test_without_unk_no_probability_is_invented(write):
    lm = sp.load(write("lm.arpa", A0.replace("-1\t<unk>\n", "").replace("1=5", "1=4")))
    report = sp.perplexity(lm, ["a zzz"])
    assert (report.oov, report.perplexity) == (1, math.inf)
    assert report.perplexity_without_oov == pytest.approx(2.67261, 1e-5)


def test_a_pruned_file_may_lack_a_context(write):
    lm = sp.load(write("lm.arpa", with_entries(3, "-0.1\tb a b")))
    assert log10_scores(lm, ["b a b", "b a"]) == pytest.approx([-1.844728, -2.522879])


def test_sentinels_load_and_are_written_as_plain_numbers(write, tmp_path):
    text = A0.replace("-0.187087", "0.0000002").replace("a\t-0.30103", "a\t0.1")
    text = text.replace("b\t-0.30103", "b\t-inf").replace("-1\t", "-99.000\t")
    sp.load(write("lm.arpa", text)).save(tmp_path / "again.arpa")
    expected = [-0.154902 - 0.221849, -0.154902 + 0.1 - 0.69897, -math.inf, -math.inf]
    for name in ("lm.arpa", "again.arpa"):
        scores = log10_scores(sp.load(tmp_path / name), ["a b", "a", "b a", "zzz"])
        assert scores == pytest.approx(expected)
    assert "-99\t<unk>\n" in (written := (tmp_path / "again.arpa").read_text())
    assert "inf" not in written


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_entries(1, "-1\t</s>"), "line 9: '</s>' is listed twice"),
        (with_entries(2, "-1\ta b"), "line 15: 'a b' is listed twice"),
        (A0.replace("-0.39794", "-0,39794"), "line 9: '-0,39794' is not a log-probability"),
        (A0.replace("-0.39794", "nan"), "line 9: 'nan'"),
        (A0.replace("-0.39794", "0.4"), "line 9: '0.4' is not a log-probability"),
        (A0.replace("b\t-0.30103", "b\tinf"), "line 10: 'inf' is not a back-off"),
        (A0.replace("a b\n", "a c\n"), "line 14: 'c' is not among the unigrams"),
        (A0.replace("a b\n", "a\n"), "line 14: expected a log-probability, 2 words"),
        (A0.replace("\\end\\\n", ""), "line 16: the file ends before"),
        (A0.replace("2=3", "2=4"), "line 17: the header promises 4 2-grams, but 3"),
        (A0.replace("ngram 2", "ngram 3"), "line 3: expected ngram 2="),
        (A0.replace("\\2-grams", "\\3-grams"), r"line 12: expected \\2-grams:"),
        (A0.replace("</s>", "end"), "no </s>"),
        ("iARPA\n" + A0, "compile-lm"),
        ("just some text\n", "not a model"),
        ("mmap lm http://kheafield.com/code format version 5\n\0", "KenLM binary"),
    ],
)
def test_damage_is_named_with_its_line(text, message, write):
    with pytest.raises(ValueError, match=message):
        sp.load(write("lm.arpa", text))


def test_random_damage_never_crashes(write):
    draw, refused = random.Random(0), 0
    for _ in range(300):
        parts = list(A0)
        for _ in range(draw.randint(1, 3)):
            at = draw.randrange(len(parts))
            parts[at : at + draw.choice([0, 1, 1, 30])] = draw.choice(["", *"\n \\-.e9a="])
        try:
            assert not sp.load(write("lm.arpa", "".join(parts))).score(C0).isnan().any()
        except ValueError:
            refused += 1
    assert 100 < refused < 300


@pytest.mark.parametrize(
    ("order", "smoothing"),
    [(1, "add_one"), (20, "kneser_ney"), (3, "katz"), (3, "mle"), (3, "add_one")],
)
def test_round_trip(order, smoothing, tmp_path, device):
    lm = sp.NGramLM(order, smoothing).to(device).fit(TRAIN)
    for model in (lm, lm.quantize()):
        model.save(tmp_path / "lm.arpa.gz")
        loaded = sp.load(tmp_path / "lm.arpa.gz", device)
        assert loaded.ngram_counts == lm.ngram_counts
        torch.testing.assert_close(loaded.score(TEST), model.score(TEST), atol=2e-5, rtol=0)


def test_kenlm_gives_our_scores_for_our_files(tmp_path):
    kenlm = pytest.importorskip("kenlm")
    full = sp.NGramLM(4, tokenizer=sp.Tokenizer(lowercase=True)).fit(TRAIN)
    others = [sp.NGramLM(3, name, cutoffs=[0, 1]).fit(TRAIN) for name in ("katz", "good_turing")]
    for lm in (full, full.prune(1e-4), sp.NGramLM.interpolate(others, weights=[1, 2]), *others):
        lm.save(tmp_path / "lm.arpa")
        peer = kenlm.Model(str(tmp_path / "lm.arpa"))
        for sentence, ours in zip(TEST, lm.score_tokens(TEST), strict=True):
            log10, orders, unknown = zip(*peer.full_scores(sentence), strict=True)
            assert (ours.log_probs / LN_10).tolist() == pytest.approx(log10, abs=1e-5)
            assert (ours.orders.tolist(), ours.unknown.tolist()) == (list(orders), list(unknown))


def test_what_arpa_cannot_hold_is_refused(tmp_path):
    with pytest.raises(ValueError, match="'new york'"):
        sp.NGramLM().fit([["new york"]]).save(tmp_path / "lm.arpa")
    with pytest.raises(ValueError, match="stupid back-off"):
        sp.NGramLM(2, "stupid_backoff").fit(C0).save(tmp_path / "lm.arpa")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("train", [C0, [*C0, "a <unk> b"]])
def test_loading_onto_outside_ids(train, tmp_path):
    lm = sp.NGramLM(3).fit(train)
    lm.save(tmp_path / "lm.arpa")
    ids = {"c": 0, "new": 1, "<|endoftext|>": 2, "b": 3, "a": 4}
    loaded = sp.load(tmp_path / "lm.arpa", vocabulary=ids)
    assert float(loaded.log_probs(torch.tensor([[4, 0]])).sum()) == pytest.approx(
        float(lm.score("a c")), 1e-5
    )
    table = loaded.next_log_probs(["", "a", "a b", "new"])
    assert table.exp().sum(1).tolist() == pytest.approx([1] * 4, 1e-5)
    assert table[:, :5].isfinite().all()
    with pytest.raises(ValueError, match=r"line \d+: 'c' is not in the vocabulary"):
        sp.load(tmp_path / "lm.arpa", vocabulary={"a": 0, "b": 1})


def test_a_noted_tokenizer_holds_on_outside_ids_too(tmp_path):
    lm = sp.NGramLM(tokenizer="characters").fit(TRAIN)
    lm.save(tmp_path / "lm.arpa")
    loaded = sp.load(tmp_path / "lm.arpa", vocabulary=sorted(lm.vocabulary))
    torch.testing.assert_close(loaded.score(TEST), lm.score(TEST), atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match="was made with"):
        sp.load(tmp_path / "lm.arpa", tokenizer="whitespace")
