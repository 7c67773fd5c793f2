"""Fitting 5-grams within a memory budget, beside KenLM. It needs 35 GB of disk and ten minutes."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import seqprob as sp

from .harness import Row, Setup
from .ngram import _process

_COPIES = 10
_KEPT_WORDS = 30
_SWAPPED_TOGETHER = 8


def rows(setup: Setup) -> Iterator[Row]:
    mixed, large = setup.corpus("mixed", "train"), setup.scratch / "large.txt"
    ours(setup, setup.corpus("brown", "train"), "600M")  # fills the kernel cache
    yield from beside_kenlm(setup, "16M tokens", mixed, "1G")
    small, _ = ours(setup, mixed, "4G")
    yield Row("16M tokens under 4G: text to saved model", small)
    write_variants(mixed, large, _COPIES)
    for row in beside_kenlm(setup, "160M tokens", large, "4G"):
        yield row
        if row.unit == "s":
            yield Row("time a token, 160M against 16M", row.ours / _COPIES / small, unit="times")


def ours(setup: Setup, train: Path, memory: str) -> tuple[float, float]:
    """The seconds and the peak memory in GB."""
    model = setup.scratch / "lm.safetensors"
    options = ("--order", 5, "--memory", memory, "--temp-dir", setup.scratch, "--output", model)
    fit = (sys.executable, "-m", "seqprob", "fit", "ngram", train, "--device", setup.device)
    costs = _process(*fit, *options)
    print(f"{train.name}: {sum(sp.load(model).ngram_counts):,} n-grams", file=sys.stderr)
    model.unlink()
    return costs


def beside_kenlm(setup: Setup, job: str, train: Path, memory: str) -> Iterator[Row]:
    took, peak = ours(setup, train, memory)
    arpa, binary = setup.scratch / "lm.arpa", setup.scratch / "lm.probing"
    options = ("-o", 5, "-S", memory, "-T", setup.scratch, "--discount_fallback")
    lmplz, lmplz_peak = _process("lmplz", *options, stdin=train, stdout=arpa)
    build, build_peak = _process("build_binary", arpa, binary)
    arpa.unlink()
    binary.unlink()
    job = f"{job} under {memory}"
    peer = f"lmplz ({lmplz:.1f} s) + build_binary"
    yield Row(f"{job}: text to saved model", took, peer, lmplz + build)
    peer = f"lmplz ({lmplz_peak:.2f} GB), build_binary"
    yield Row(f"{job}: peak memory", peak, peer, max(lmplz_peak, build_peak), "GB")


def write_variants(source: Path, target: Path, copies: int) -> None:
    """The text, and then copies in which words of like frequency trade places and half of those
    seen once are new. Each copy adds nearly as many n-grams as the text has."""
    corpus, draw = sp.Corpus.read(source), np.random.default_rng(0)
    counts, words = corpus.word_counts().numpy(), pa.array(corpus.words)
    by_frequency = np.argsort(-counts, kind="stable")[_KEPT_WORDS:]
    groups = np.arange(len(by_frequency)) // _SWAPPED_TOGETHER
    spellings = words
    with target.open("wb") as file:
        for copy in range(1, copies + 1):
            tokens = spellings.take(corpus.ids.numpy())
            lines = pc.binary_join(
                pa.LargeListArray.from_arrays(corpus.offsets.numpy(), tokens), " "
            )
            file.write("\n".join([*lines.to_pylist(), ""]).encode())
            swaps = np.arange(len(words))
            swaps[by_frequency] = by_frequency[np.argsort(groups + draw.random(len(groups)))]
            is_new = (counts == 1) & (draw.random(len(words)) < 0.5)
            renamed = pc.binary_join_element_wise(words, str(copy), "_")
            spellings = pc.if_else(is_new, renamed, words.take(swaps))
