"""Dictionaries check the reference and the kernels alike."""

import random
from collections import Counter
from functools import partial, reduce
from importlib import import_module
from itertools import accumulate

import pytest
import torch

from seqprob.models.ngram.compression import quantize
from seqprob.ops import trie as ops
from seqprob.ops.segments import offsets_of
from seqprob.ops.trie import (
    build,
    cpu_build,
    cpu_next_words,
    cpu_query,
    next_words,
    query,
    reference,
)
from tests.chi_square import chi_square_p
from tests.ops.triton_compile import compile_for_sm90

BOS, EOS, SIZE = 700, 3, 3000


def sentences(count, seed, longest=12):
    draw = random.Random(seed)
    words = [word for word in range(SIZE) if word not in (BOS, EOS)]
    if seed % 2:  # the commonest words need not have the lowest ids
        draw.shuffle(words)
    weights = [1 / rank**1.2 for rank in range(1, len(words) + 1)]
    flat = iter(draw.choices(words, weights, k=count * longest))
    return [[next(flat) for _ in range(draw.randint(0, longest))] for _ in range(count)]


def counted(text, order):
    marked = [(BOS, *sentence, EOS) for sentence in text]
    return Counter(
        s[i : i + n] for s in marked for n in range(1, order + 1) for i in range(len(s) - n + 1)
    )


def listed(trie):
    chunks = [rows for order in range(1, trie.order + 1) for rows in trie.row_chunks(order)]
    return [tuple(ngram) for rows in chunks for ngram in trie.ngrams(rows).tolist()]


def count(text, order, device="cpu"):
    stream = [word for sentence in text for word in (BOS, *sentence, EOS)]
    return ops.count(torch.tensor(stream, dtype=torch.int32, device=device), SIZE, order, EOS)


def columns(ngrams, order):
    levels = [[ngram for ngram in ngrams if len(ngram) == n] for n in range(1, order + 1)]
    return levels, [
        torch.tensor(rows, dtype=torch.int32).view(-1, n).T for n, rows in enumerate(levels, 1)
    ]


@pytest.fixture(params=["reference", "kernel"])
def builder(request, monkeypatch):
    monkeypatch.setattr(build, "_KERNEL_SIZE", 0 if request.param == "kernel" else 10**9)
    monkeypatch.setattr(cpu_build, "_BLOCK", 500)
    monkeypatch.setattr("seqprob.ops.trie.tables.CPU_CHUNK", 2000)


@pytest.mark.usefixtures("builder")
@pytest.mark.parametrize(("order", "size"), [(1, 50), (2, 3000), (4, 3000), (20, 50)])
def test_counts_and_suffixes(order, size, device):
    text = sentences(size, seed=order + size // 1000)
    trie, counts = count(text, order, device)
    trie.check(SIZE)
    ngrams = listed(trie)
    assert ngrams == sorted(set(ngrams), key=lambda ngram: (len(ngram), ngram))
    assert +Counter(dict(zip(ngrams, counts.tolist(), strict=True))) == counted(text, order)
    suffixes = ops.suffix_rows(trie).tolist()
    assert [ngrams[row] for row in suffixes[SIZE:]] == [ngram[1:] for ngram in ngrams[SIZE:]]


@pytest.mark.usefixtures("builder")
def test_listed_ngrams_get_their_rows_and_their_missing_prefixes():
    given = random.Random(0).sample(list(counted(sentences(800, seed=1), 4)), 4000)
    levels, tensors = columns(given, 4)
    trie, rows = ops.from_ngrams(tensors, SIZE)
    ngrams = listed(trie)
    assert [[ngrams[row] for row in level.tolist()] for level in rows] == levels
    assert set(ngrams[SIZE:]) == {g[:n] for g in given for n in range(2, len(g) + 1)}


@pytest.mark.usefixtures("builder")
def test_merging_renumbers_words_and_rows():
    tries = [count(sentences(300, seed), order)[0] for seed, order in ((1, 2), (2, 4))]
    maps = [torch.arange(SIZE).int(), torch.arange(SIZE).flip(0).int() + 5]
    merged, rows = ops.merge(tries, maps, SIZE + 5)
    ngrams = listed(merged)
    assert len(set(ngrams)) == len(ngrams) == len(torch.cat(rows).unique())
    for trie, word_map, own in zip(tries, [m.tolist() for m in maps], rows, strict=True):
        expected = [tuple(word_map[word] for word in ngram) for ngram in listed(trie)]
        assert [ngrams[row] for row in own.tolist()] == expected


@pytest.fixture(params=["reference", "cpu_query", "cuda"])
def backend(request):
    """A module of primitives, and the device that it runs on."""
    if request.param == "cuda":
        pytest.importorskip("triton")
    on_gpu = request.param != "cpu_query" and torch.cuda.is_available()
    return import_module(f"seqprob.ops.trie.{request.param}"), torch.device(
        "cuda" if on_gpu else "cpu"
    )


@pytest.fixture(scope="module", params=["float32", "quantised"])
def model(request):
    """Arbitrary tables that lack many suffixes, as (tables, log-probabilities, back-offs)."""
    given = random.Random(0).sample(list(counted(sentences(1500, seed=0), 4)), 12_000)
    trie, _ = ops.from_ngrams(columns(given, 4)[1], SIZE)
    generator = torch.Generator().manual_seed(0)
    values = [-5 * torch.rand(n, generator=generator) for n in (len(trie), len(trie.first) - 1)]
    values[1][::50] = -torch.inf
    tables = ops.BackoffTables(trie, *map(ops.Column, values))
    tables = quantize(tables) if request.param == "quantised" else tables
    _, log_probs, backoffs = tables.decoded()
    return tables, *(
        dict(zip(listed(trie), c.data.tolist(), strict=False)) for c in (log_probs, backoffs)
    )


def back_off(ngram, log_probs, backoffs):
    if ngram in log_probs:
        return log_probs[ngram], len(ngram)
    score, order = back_off(ngram[1:], log_probs, backoffs)
    return score + backoffs.get(ngram[:-1], 0), order


@pytest.mark.parametrize("bos", [BOS, -1])
def test_scores(backend, model, bos):
    (module, device), (tables, *dictionaries) = backend, model
    known = sentences(1500, seed=0)
    text = [*known[:40], *sentences(20, seed=2), [w for s in known[:800] for w in s], []]
    ids = torch.tensor([word for sentence in text for word in sentence], dtype=torch.int32)
    offsets = offsets_of(torch.tensor(list(map(len, text))))
    scores, orders = module.score(tables.to(device), ids.to(device), offsets.to(device), bos, EOS)
    opening = (BOS,) * (bos == BOS)
    marked = [(*opening, *sentence, EOS) for sentence in text]
    events = [s[max(0, i - 3) : i + 1] for s in marked for i in range(len(opening), len(s))]
    expected_scores, expected_orders = zip(
        *(back_off(e, *dictionaries) for e in events), strict=True
    )
    assert scores.tolist() == pytest.approx(expected_scores, abs=1e-5)
    assert tuple(orders.tolist()) == expected_orders
    assert set(expected_orders) == {1, 2, 3, 4}
    if module is cpu_query:  # which of the two runs depends on what the process has loaded
        assert torch.equal(scores, reference.score(tables, ids, offsets, bos, EOS)[0])


def test_find(backend, model):
    (module, device), trie = backend, model[0].trie
    ngrams = listed(trie)
    rows = {ngram: row for row, ngram in enumerate(ngrams)}
    pairs = [(rows[g[:-1]], g[-1] + shift) for g in ngrams[SIZE::6] for shift in (0, 1)]
    pairs += [(-1, 0), (-2, 0), (len(trie.first) - 2, SIZE - 1)]
    contexts, words = torch.tensor(pairs, dtype=torch.int32, device=device).T.contiguous()
    expected = [c if c < 0 else rows.get((*ngrams[c], w), -1) for c, w in pairs]
    assert module.find(trie.to(device), contexts, words).tolist() == expected


def test_next_word_distributions(backend, model, monkeypatch):
    (module, device), (tables, *dictionaries) = backend, model
    kernels = cpu_next_words if module is cpu_query else module
    monkeypatch.setattr(query, "primitive", lambda name, *_: getattr(module, name))
    monkeypatch.setattr(next_words, "primitive", lambda name, *_: getattr(kernels, name))
    tables, prompts = tables.to(device), [s[:3] for s in sentences(1500, seed=0)[:9] if len(s) > 2]
    histories = ops.start(tables.trie, len(prompts), BOS)
    for length, words in enumerate(torch.tensor(prompts, device=device).T):
        table = ops.next_log_probs(tables, histories, SIZE).tolist()
        for prompt, row in zip(prompts, table, strict=True):
            expected = [back_off((BOS, *prompt[:length], w), *dictionaries)[0] for w in range(SIZE)]
            assert row == pytest.approx(expected, abs=1e-5)
        histories = ops.advance(tables.trie, histories, words)


def some_histories(tables):
    """After every beginning of some sentences: long and short contexts, listed and not."""
    prompts = [s[:4] for s in sentences(1500, seed=0)[:20] if len(s) > 3]
    start = ops.start(tables.trie, len(prompts), BOS)
    words = torch.tensor(prompts, device=start.device).T
    return torch.cat(list(accumulate(words, partial(ops.advance, tables.trie), initial=start)))


@pytest.mark.parametrize("bos", [BOS, None])
def test_histories_after_sentences_are_those_reached_word_by_word(model, bos, device):
    trie, text = model[0].trie.to(device), [[], *sentences(1500, seed=0)[:30], []]
    expected = []
    for sentence in text:
        words = torch.tensor(sentence, device=device)[:, None]
        expected.append(reduce(partial(ops.advance, trie), words, ops.start(trie, 1, bos)))
    ids = torch.tensor([word for sentence in text for word in sentence], device=device).int()
    offsets = offsets_of(torch.tensor(list(map(len, text)), device=device))
    assert torch.equal(ops.histories_after(trie, ids, offsets, bos), torch.cat(expected))


@pytest.mark.parametrize("factor", [1, 0.4])
def test_sparse_queries_agree_with_the_whole_distribution(model, factor, device):
    tables = model[0].to(device)
    histories = some_histories(tables)
    table = ops.next_log_probs(tables, histories, SIZE, factor)
    rows, words = torch.ones_like(table).nonzero().T
    assert torch.equal(ops.log_probs_at(tables, histories, rows, words, factor), table.flatten())
    shifts = next_words._shifts(tables, histories, factor)
    plainly = reference.log_probs_at(tables, histories, shifts, rows[::7], words[::7])
    assert torch.equal(plainly, table.flatten()[::7])
    with pytest.raises(ValueError, match="an id"):
        ops.log_probs_at(model[0], histories.cpu(), rows.cpu(), words.cpu() + 1)
    for k in (1, 7, 256, 257):
        log_probs, ids = ops.top_k(ops.Blocks(tables), histories, SIZE, k, factor)
        assert torch.equal(log_probs, table.topk(k).values)
        assert torch.equal(log_probs, table.gather(1, ids))
        assert (ids.sort().values.diff() > 0).all()


@pytest.mark.parametrize("module", [reference, cpu_next_words])
def test_sparse_samples_follow_arbitrary_tables(model, module, device, monkeypatch):
    monkeypatch.setattr(next_words, "primitive", lambda name, *_: getattr(module, name))
    monkeypatch.setattr("seqprob.ops.trie.blocks._ROWS_AT_ONCE", 32 * 50)
    device = device if module is reference else torch.device("cpu")
    tables = model[0].to(device)
    # Lighter unigrams, so that every order has a good share of the draws.
    log_probs = tables.log_probs
    lowered = log_probs.data if log_probs.codebook is None else log_probs.codebook
    lowered = lowered.clone()
    lowered[: SIZE if log_probs.codebook is None else 1] -= 4
    field = "data" if log_probs.codebook is None else "codebook"
    tables = tables._replace(log_probs=log_probs._replace(**{field: lowered}))
    generator, draws = (
        torch.Generator(device).manual_seed(0),
        1500 if module is reference else 60_000,
    )
    histories = some_histories(tables)[:: 19 if module is reference else 9]
    for history, scores in zip(histories, ops.next_log_probs(tables, histories, SIZE), strict=True):
        ids = ops.sample_next(ops.Blocks(tables), history.expand(draws, -1), generator)
        if scores.max() == -torch.inf:
            assert (ids == -1).all()
        else:
            assert chi_square_p(ids.bincount(minlength=SIZE), scores.softmax(0)) > 1e-4


def test_the_triton_kernels_compile_for_an_h100():
    pytest.importorskip("triton")
    ints = ("first", "words", "contexts", "wanted", "targets", "shorter_rows", "rows")
    types = dict.fromkeys(ints, "*i32") | dict.fromkeys(
        ("count", "order", "opening", "size"), "i32"
    )
    types |= dict.fromkeys(("prob_book", "backoff_book", "shifts", "out"), "*fp32")
    types |= dict.fromkeys(("opens", "out_orders"), "*u8")
    jobs = [("seqprob.ops.trie.cuda:find_kernel", types | {"out": "*i32"}, {"BLOCK": 256})]
    for quantised, stored in ((False, "*fp32"), (True, "*u8")):
        signature = types | {"log_probs": stored, "backoffs": stored}
        for name in ("extend_kernel", "successors_kernel"):
            jobs.append(
                (f"seqprob.ops.trie.cuda:{name}", signature, {"QUANTISED": quantised, "BLOCK": 256})
            )
    assert len(compile_for_sm90(jobs)) == 5
