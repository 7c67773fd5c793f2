"""The taggers' speed, beside CRFsuite with the usual features."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby

import seqprob as sp

from .harness import Row, Setup, seconds
from .tagging_accuracy import treebank


def _shape(word: str) -> str:
    kinds = (
        "X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word
    )
    return "".join(kind for kind, _ in groupby(kinds))


def _features(words: list[str]) -> list[list[str]]:
    """The word, its shape, its affixes up to four letters, and two words on each side."""
    lowered = ["<s>", "<s>", *map(str.lower, words), "</s>", "</s>"]
    described = []
    for at, word in enumerate(words, 2):
        low, sizes = lowered[at], range(1, min(len(word), 4) + 1)
        affixes = [f"p={low[:n]}" for n in sizes] + [f"s={low[-n:]}" for n in sizes]
        window = [f"{step}={lowered[at + step]}" for step in range(-2, 3)]
        described.append(["bias", f"w={word}", f"shape={_shape(word)}", *affixes, *window])
    return described


def crfsuite(train: sp.Corpus, setup: Setup) -> Callable[[list[list[str]]], list[list[str]]]:
    """Train CRFsuite's averaged perceptron, and return a function that tags."""
    import pycrfsuite

    trainer = pycrfsuite.Trainer("ap", {"max_iterations": 10}, verbose=False)
    for sentence in train:
        trainer.append(_features([word for word, _ in sentence]), [tag for _, tag in sentence])
    trainer.train(str(setup.scratch / "crfsuite"))
    tagger = pycrfsuite.Tagger()
    tagger.open(str(setup.scratch / "crfsuite"))
    return lambda sentences: [tagger.tag(_features(words)) for words in sentences]


def _rates(name: str, tagger: sp.HMMTagger, test: sp.Corpus) -> Iterator[Row]:
    lists = [[word for word, _ in sentence] for sentence in test]
    encoded = sp.Corpus.from_sentences(lists * max(1, 2_000_000 // test.token_count))
    arguments = tagger.lattice(encoded), tagger.tagging_transitions
    viterbi = partial(sp.ops.lattice.viterbi, *arguments, check=False)
    for form, run, tokens in (
        ("token lists", partial(tagger.tag, lists), test.token_count),
        ("an encoded corpus", partial(tagger.best_tags, encoded), encoded.token_count),
        ("a ready lattice", viterbi, encoded.token_count),
    ):
        yield Row(f"tag {form}, {name}", 1e9 * seconds(run) / tokens, unit="ns a token")


def rows(setup: Setup) -> Iterator[Row]:
    path, tagger = treebank(setup, "en_ewt", "train"), sp.HMMTagger().to(setup.device)
    train, test = (
        sp.Corpus.read(treebank(setup, "en_ewt", s), tags="upos") for s in ("train", "test")
    )
    yield Row("fit HMMTagger, EWT from its file", seconds(partial(tagger.fit, path)))
    yield from _rates("EWT, 17 tags", tagger, test)
    lists = [[word for word, _ in sentence] for sentence in test]
    began = time.perf_counter()
    peer = crfsuite(train, setup)
    training = time.perf_counter() - began
    yield Row(
        "fit HMMTagger, EWT in memory", seconds(partial(tagger.fit, train)), "CRFsuite", training
    )
    times = [seconds(partial(run, lists)) for run in (tagger.tag, peer)]
    yield Row("tag EWT test, as token lists", times[0], "CRFsuite", times[1])
    times = [seconds(partial(run, lists[:1])) for run in (tagger.tag, peer)]
    yield Row("tag one short sentence", times[0], "CRFsuite", times[1])

    train, test = (
        sp.Corpus.read(setup.corpora / f"brown.{s}.tagged", tags="word/TAG")
        for s in ("train", "test")
    )
    yield Row("fit HMMTagger, Brown in memory", seconds(partial(tagger.fit, train)))
    yield Row("its tables", tagger.size_bytes / 1e6, unit="MB")
    yield from _rates("Brown, 461 tags", tagger, test)
