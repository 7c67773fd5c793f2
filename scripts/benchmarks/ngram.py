"""N-gram models beside KenLM, whose programs must be on PATH and whose module must be installed."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import kenlm
import torch

import seqprob as sp

from .harness import Row, Setup, seconds, threads

_SEQPROB = (sys.executable, "-m", "seqprob")


def rows(setup: Setup) -> Iterator[Row]:
    train, test = setup.corpus("mixed", "train"), setup.corpus("mixed", "test")
    yield from _whole_processes(setup, "mixed, order 5", train, 5, details=True)
    yield from _queries(setup, "mixed, order 5", test, details=True)

    characters, long_lines = (
        [_rewritten(setup, kind, setup.corpus(name, split)) for split in ("train", "test")]
        for kind, name in (("characters", "brown"), ("long", "mixed"))
    )
    for job, order, (train_text, test_text) in (
        *((f"mixed, order {order}", order, (train, test)) for order in (2, 3, 8)),
        ("Brown, order 5", 5, [setup.corpus("brown", split) for split in ("train", "test")]),
        ("Brown characters, order 6", 6, characters),
        ("mixed in lines of 100,000 words, order 5", 5, long_lines),
    ):
        yield from _whole_processes(setup, job, train_text, order)
        if order <= 6:  # the most that KenLM's default build can query
            yield from _queries(setup, job, test_text)


def _rewritten(setup: Setup, kind: str, source: Path) -> Path:
    text, path = source.read_text(encoding="utf-8"), setup.scratch / f"{kind}.{source.name}"
    if kind == "characters":
        text = sp.Tokenizer("characters").spaced(text)
    else:
        words = text.split()
        lines = (" ".join(words[i : i + 100_000]) + "\n" for i in range(0, len(words), 100_000))
        text = "".join(lines)
    path.write_text(text, encoding="utf-8")
    return path


def _process(
    *command: object, stdin: Path | None = None, stdout: Path | None = None
) -> tuple[float, float]:
    """A program's wall time in seconds, and its peak memory in GB."""
    os.sync()  # or the last program's output is written out on this one's time
    # A child starts out with its parent's peak memory, so a small process starts the program.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
    )
    with ExitStack() as files:
        source = files.enter_context(open(stdin or os.devnull))
        sink = files.enter_context(open(stdout or os.devnull, "w"))
        began = time.perf_counter()
        argv = [sys.executable, "-S", "-c", measure, *map(str, command)]
        done = subprocess.run(argv, stdin=source, stdout=sink, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        raise FileNotFoundError(f"{command[0]} failed: {done.stderr.strip().splitlines()[-1]}")
    return time.perf_counter() - began, int(done.stderr.split()[-1]) * 1024 / 1e9


def _whole_processes(
    setup: Setup, job: str, train: Path, order: int, details: bool = False
) -> Iterator[Row]:
    """Leaves `lm.safetensors` and KenLM's `lm.probing` in the scratch folder."""
    saved, ours, arpa, probing = (
        setup.scratch / name for name in ("lm.safetensors", "ours.arpa", "lm.arpa", "lm.probing")
    )
    for path in (saved, ours, arpa, probing):
        path.unlink(missing_ok=True)
    fit = (*_SEQPROB, "fit", "ngram", train, "--order", order, "--device", setup.device, "--output")
    if details:  # fills the kernel cache
        _process(*fit, ours)
        sp.load(ours)
        ours.unlink()
    options = ("-o", order, "-S", "4G", "-T", setup.scratch, "--discount_fallback")
    lmplz, lmplz_memory = _process("lmplz", *options, stdin=train, stdout=arpa)
    took, memory = _process(*fit, saved)
    if order <= 6:
        build, _ = _process("build_binary", arpa, probing)
        yield Row(f"{job}: text to saved model", took, "lmplz + build_binary", lmplz + build)
    if details or order > 6:
        yield Row(f"{job}: text to ARPA", _process(*fit, ours)[0], "lmplz", lmplz)
    if details:
        yield Row(f"{job}: peak memory", memory, "lmplz", lmplz_memory, "GB")
        loading, _ = _process(*_SEQPROB, "convert", arpa, ours.with_suffix(".safetensors"))
        yield Row(f"{job}: ARPA to saved model", loading, "build_binary", build)
        lm = sp.load(saved)
        ngrams, peer = sum(lm.ngram_counts), probing.stat().st_size
        for name, model in (("", lm), (", quantised", lm.quantize())):
            model.save(ours.with_suffix(".safetensors"))
            size = ours.with_suffix(".safetensors").stat().st_size
            yield Row(
                f"{job}: size of an n-gram{name}", size / ngrams, "probing", peer / ngrams, "B"
            )
        if setup.device.type == "cuda":
            ids = lm.vocabulary.encode_corpus(train).to(setup.device)
            model = sp.NGramLM(order, vocabulary=lm.vocabulary).to(setup.device)
            yield Row(f"{job}: ids to model on the GPU", seconds(lambda: model.fit(ids)))


def _queries(setup: Setup, job: str, test: Path, details: bool = False) -> Iterator[Row]:
    probing = setup.scratch / "lm.probing"
    lm = sp.load(setup.scratch / "lm.safetensors", setup.device)
    lines = test.read_text(encoding="utf-8").splitlines()
    packed = lm.vocabulary.encode(lines).to(setup.device)
    with threads(1):
        ours = seconds(lambda: lm.event_log_probs(packed), 1) / packed.event_count * 1e9
    theirs = min(_kenlm_nanoseconds(setup, probing, test) for _ in range(3))
    yield Row(f"{job}: a token as an id, one thread", ours, "probing", theirs, "ns")

    peer = kenlm.Model(str(probing))
    took = seconds(lambda: lm.score(lines), 1)
    theirs = seconds(lambda: [peer.score(line) for line in lines], 1)
    yield Row(f"{job}: test text as strings", took, "kenlm module", theirs)
    if details:
        short = [line for line in lines if 8 <= line.count(" ") <= 12][:2000]
        took = seconds(lambda: [lm.score(line) for line in short]) / len(short)
        theirs = seconds(lambda: [peer.score(line) for line in short]) / len(short)
        yield Row(f"{job}: one short sentence a call", took, "kenlm module", theirs)
    if details and setup.device.type == "cuda":
        large = packed.select(torch.arange(len(packed), device=setup.device).repeat(32))
        took = seconds(lambda: lm.event_log_probs(large)) / large.event_count * 1e9
        yield Row(f"{job}: a token in a batch of {large.event_count:,}", took, unit="ns")


def _kenlm_nanoseconds(setup: Setup, probing: Path, test: Path) -> float:
    """KenLM's own measure of a query, on text that it has already turned into ids."""
    ids, report = setup.scratch / "ids", setup.scratch / "report"
    _process("kenlm_benchmark", "-v", "-m", probing, stdin=test, stdout=ids)
    longest = max(len(line.split()) for line in test.read_bytes().splitlines())
    options = ("-t", 1, "-b", max(4096, longest + 2))  # its buffer must hold a whole line
    _process("kenlm_benchmark", "-q", *options, "-m", probing, stdin=ids, stdout=report)
    found = re.search(r"per query excluding load, CPU: \S+ Wall: (\S+)", report.read_text())
    if found is None:
        raise FileNotFoundError("kenlm_benchmark printed no time")
    return float(found[1]) * 1e9
