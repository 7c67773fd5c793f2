"""Fitting 5-grams within a memory budget, beside KenLM. It needs 35 GB of disk and 12 minutes."""

import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc

import seqprob as sp

from .harness import Row, Setup
from .ngram import _process

_COPIES = 10
_KEPT_WORDS = 30
_SWAPPED_TOGETHER = 8


class Cost(NamedTuple):
    seconds: float
    memory: float
    """The peak of any one process, in GB."""
    disk: float
    """The peak in bytes for each n-gram, with the model's file."""
    traffic: float
    """Between the ranks, in bytes for each n-gram."""


def rows(setup: Setup) -> Iterator[Row]:
    mixed, large = setup.corpus("mixed", "train"), setup.scratch / "large.txt"
    ours(setup, mixed, "700M")  # fills the kernel cache
    yield from beside_kenlm(setup, "16M tokens", mixed, "1G")
    yield from on_two_ranks(setup, "16M tokens", mixed, "1G")
    small = ours(setup, mixed, "4G").seconds
    yield Row("16M tokens under 4G: text to saved model", small)
    write_variants(mixed, large, _COPIES)
    for row in beside_kenlm(setup, "160M tokens", large, "4G"):
        yield row
        if row.unit == "s":
            yield Row("time a token, 160M against 16M", row.ours / _COPIES / small, unit="times")


def ours(setup: Setup, train: Path, memory: str, ranks: int = 1) -> Cost:
    model = setup.scratch / "lm.safetensors"
    torchrun = ("-m", "torch.distributed.run", "--standalone", "--nproc-per-node", ranks)
    fit = (sys.executable, *torchrun * (ranks > 1), "-m", "seqprob", "fit", "ngram", train)
    options = ("--order", 5, "--memory", memory, "--temp-dir", setup.scratch, "--output", model)
    sent = _bytes_sent()
    disk = [shutil.disk_usage(setup.scratch).used]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(_process, *fit, *options, "--device", setup.device)
        while not wait([running], timeout=0.05).done:
            disk.append(shutil.disk_usage(setup.scratch).used)
    sent = _bytes_sent() - sent
    seconds, peak = running.result()
    ngrams = sum(sp.load(model).ngram_counts)
    print(f"{train.name}: {ngrams:,} n-grams", file=sys.stderr)
    model.unlink()
    return Cost(seconds, peak, (max(disk) - disk[0]) / ngrams, sent / ngrams)


def on_two_ranks(setup: Setup, job: str, train: Path, memory: str) -> Iterator[Row]:
    cost, job = ours(setup, train, memory, ranks=2), f"{job} on two ranks under {memory}"
    yield Row(f"{job}: text to saved model", cost.seconds)
    yield Row(f"{job}: peak memory of a rank", cost.memory, unit="GB")
    yield Row(f"{job}: traffic for an n-gram", cost.traffic, unit="B")


def beside_kenlm(setup: Setup, job: str, train: Path, memory: str) -> Iterator[Row]:
    cost, job = ours(setup, train, memory), f"{job} under {memory}"
    yield Row(f"{job}: peak disk for an n-gram", cost.disk, unit="B")
    arpa, binary = setup.scratch / "lm.arpa", setup.scratch / "lm.probing"
    options = ("-o", 5, "-S", memory, "-T", setup.scratch, "--discount_fallback")
    lmplz, lmplz_peak = _process("lmplz", *options, stdin=train, stdout=arpa)
    build, build_peak = _process("build_binary", arpa, binary)
    arpa.unlink()
    binary.unlink()
    peer = f"lmplz ({lmplz:.1f} s) + build_binary"
    yield Row(f"{job}: text to saved model", cost.seconds, peer, lmplz + build)
    peer = f"lmplz ({lmplz_peak:.2f} GB), build_binary"
    yield Row(f"{job}: peak memory", cost.memory, peer, max(lmplz_peak, build_peak), "GB")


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


def _bytes_sent() -> int:
    return sum(interface.bytes_sent for interface in psutil.net_io_counters(pernic=True).values())
