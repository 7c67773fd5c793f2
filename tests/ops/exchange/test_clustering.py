import math
from collections import Counter

import pytest
import torch

from seqprob.ops.exchange import cpu, exchange_classes
from seqprob.ops.exchange.reference import ReferenceSearch


def zipf_stream(seed, words=40, tokens=600):
    """Words of uneven frequency, of which some follow themselves."""
    generator = torch.Generator().manual_seed(seed)
    ids = torch.multinomial(1 / torch.arange(1.0, words + 1), tokens, True, generator=generator)
    return torch.randperm(words, generator=generator)[ids]


def log_likelihood(stream, classes):
    """Of the ring of tokens, under the maximum-likelihood class bigram model."""
    words = stream.tolist()
    labels = [classes[word] for word in words]
    pairs = list(zip(labels, labels[1:] + labels[:1], strict=True))
    of_word, of_class, of_pair = Counter(words), Counter(labels), Counter(pairs)
    return sum(
        math.log(of_pair[c, d] / of_class[c] * of_word[word] / of_class[c])
        for word, (c, d) in zip(words, pairs, strict=True)
    )


@pytest.mark.parametrize(
    ("seed", "classes", "fixed"), [(0, 2, []), (1, 5, [3]), (2, 7, [9, 0]), (3, 17, [])]
)
@pytest.mark.parametrize("sweeps", [1, 4])
def test_the_kernels_make_the_references_moves(seed, classes, fixed, sweeps):
    stream, settings = zipf_stream(seed), {"fixed": fixed, "sweeps": sweeps}
    expected = exchange_classes(stream, classes, search=ReferenceSearch, **settings)
    assert torch.equal(exchange_classes(stream, classes, **settings), expected)


def test_the_kernels_agree_on_counts_too_large_for_their_table():
    stream = zipf_stream(4, words=12, tokens=80).repeat(9000)
    expected = exchange_classes(stream, 3, search=ReferenceSearch)
    assert torch.equal(exchange_classes(stream, 3), expected)


@pytest.mark.parametrize("search", [None, ReferenceSearch])
def test_no_single_move_improves_the_result(search):
    stream = zipf_stream(5, words=20, tokens=200)
    classes = exchange_classes(stream, 4, sweeps=100, search=search).tolist()
    reached = log_likelihood(stream, classes)
    for word in set(stream.tolist()):
        for label in range(4):
            moved = [*classes[:word], label, *classes[word + 1 :]]
            assert log_likelihood(stream, moved) <= reached + 1e-4


def test_the_first_sweeps_each_raise_the_likelihood():
    stream = zipf_stream(6, words=200, tokens=3000)
    values = [
        log_likelihood(stream, exchange_classes(stream, 9, sweeps=n).tolist()) for n in range(4)
    ]
    assert values == sorted(set(values))


def test_it_finds_planted_classes(device):
    members = torch.randint(6, (2000,), generator=torch.Generator().manual_seed(0))
    stream = members * 4 + torch.arange(2000) % 4  # word w is of the class w % 4
    classes = exchange_classes(stream.to(device), 4)
    assert classes.device.type == device.type
    assert classes.tolist() == classes[:4].tolist() * 6
    assert len(classes.unique()) == 4


def test_threads_change_nothing(monkeypatch):
    stream = zipf_stream(7, words=500, tokens=20_000)
    monkeypatch.setattr(cpu, "_THREADED_CELLS", 0)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(cpu, "thread_count", lambda threads=threads: threads)
        results.append(exchange_classes(stream, 20, sweeps=3))
    assert torch.equal(*results)


@pytest.mark.parametrize("classes", [1, 6, 1000, 10**12])
def test_fixed_words_stay_alone_and_no_class_is_empty(classes):
    stream = zipf_stream(8)
    found = exchange_classes(stream, classes, fixed=[44, int(stream[0])], size=50)
    sizes = found[found >= 0].bincount()
    assert found[[44, int(stream[0])]].tolist() == [0, 1]
    assert sizes[:2].tolist() == [1, 1]
    assert sizes.all()
    assert len(sizes) == 2 + min(classes, len(stream.unique()) - 1)
    assert set((found >= 0).nonzero()[:, 0].tolist()) == {44, *stream.tolist()}


@pytest.mark.parametrize(
    ("stream", "settings", "message"),
    [
        ([0.0, 1.0], {}, "int32 or int64"),
        ([[0, 1]], {}, "vector"),
        ([0, -1], {}, "an id"),
        ([0, 5], {"size": 5}, "an id"),
        ([0, 1], {"fixed": [-2]}, "an id"),
        ([0, 1], {"fixed": [1, 1]}, "twice"),
        ([0, 1], {"sweeps": -1}, "sweeps"),
        ([0, 1], {"classes": 0}, "classes"),
    ],
)
def test_bad_arguments_are_refused(stream, settings, message):
    with pytest.raises(ValueError, match=message):
        exchange_classes(torch.tensor(stream), **{"classes": 2, **settings})
