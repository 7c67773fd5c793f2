"""Generation, prediction, correction, scoring to text, and fusion into distilgpt2."""

import random
import time
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import Any

import torch
from torch import Tensor

import seqprob as sp
from seqprob.decoding import surprisal_formats
from seqprob.decoding.surprisal_tables import map_scored

from .harness import Row, Setup, seconds


def rows(setup: Setup) -> Iterator[Row]:
    brown = sp.NGramLM(5).to(setup.device).fit(setup.corpus("brown", "train"))
    yield from generation(setup, brown)
    yield from correction(setup, brown)
    yield from prediction(setup, sp.NGramLM(5).to(setup.device).fit(setup.corpus("mixed", "train")))
    yield from nltk_generation(setup)
    yield from fusion(setup)


def _lines(setup: Setup, name: str, split: str) -> list[str]:
    return setup.corpus(name, split).read_text(encoding="utf-8").splitlines()


def generation(setup: Setup, model: sp.NGramLM) -> Iterator[Row]:
    draw = partial(sp.generate, model, seed=0)
    yield Row("draw 10,000 sentences, Brown 5-gram", seconds(partial(draw, 10_000)))
    yield Row("the same with top-k 40", seconds(partial(draw, 10_000, top_k=40)))
    yield Row("draw 100 at temperature 0.8", seconds(partial(draw, 100, temperature=0.8)))
    yield Row("draw 100 with top-p 0.9", seconds(partial(draw, 100, top_p=0.9)))
    prompts = [" ".join(line.split()[:3]) for line in _lines(setup, "brown", "test")[:1000]]
    yield Row("beam of 16, 1,000 prompts", seconds(lambda: sp.beam_search(model, 1, prompts)))
    for k, share in sp.top_k_accuracy(model, setup.corpus("brown", "test")).accuracy.items():
        yield Row(f"top-{k} accuracy, Brown test", 100 * share, unit="%")


def prediction(setup: Setup, model: sp.NGramLM) -> Iterator[Row]:
    """Single calls are timed over 500 different contexts, so that the tables are not in cache."""
    draw, test = random.Random(0), setup.corpus("mixed", "test")
    sentences = [words for line in _lines(setup, "mixed", "test") if (words := line.split())]
    cuts = [(words, draw.randrange(len(words))) for words in draw.sample(sentences, 500)]
    cases = [(" ".join(w[:at]), w[at][:1], " ".join(w[at + 1 :])) for w, at in cuts]
    each = seconds(lambda: [sp.predict(model, left) for left, _, _ in cases]) / len(cases)
    yield Row("top 10 next words, mixed 5-gram", each)
    each = seconds(lambda: [sp.predict(model, c[0], prefix=c[1]) for c in cases]) / len(cases)
    yield Row("top 10 completions of one letter", each)
    gaps = cycle(cases)
    yield Row("fill a gap from all words", seconds(lambda: sp.fill_gap(model, *next(gaps)[::2])))
    render = partial(surprisal_formats.tsv, per_token=True)
    table = seconds(lambda: list(map_scored(render, model, test, "sentence", True, True)))
    yield Row("per-token TSV, mixed test", table)


def correction(setup: Setup, model: sp.NGramLM) -> Iterator[Row]:
    lines, corrector = _lines(setup, "brown", "test"), sp.Corrector(model)
    unigrams = sp.NGramLM(1).to(setup.device).fit(setup.corpus("brown", "train"))
    ours, theirs = corrector.measure(lines), sp.Corrector(unigrams).measure(lines)
    for job, a, b in (
        ("typos not put right", 1 - ours.fixed, 1 - theirs.fixed),
        ("right words spoiled", ours.spoiled, theirs.spoiled),
        ("wrong words afterwards", ours.errors_left, theirs.errors_left),
    ):
        yield Row(f"{job}, Brown test", 100 * a, "unigram corrector", 100 * b, "%")
    yield Row("correct Brown test", seconds(lambda: corrector.correct(lines)))


def nltk_generation(setup: Setup) -> Iterator[Row]:
    """NLTK draws only among a context's seen successors, so both use unsmoothed trigrams."""
    from nltk.lm import MLE
    from nltk.lm.preprocessing import padded_everygram_pipeline

    text = [line.split() for line in _lines(setup, "brown", "train")[:10_000]]
    peer, model = MLE(3), sp.NGramLM(3, "mle").to(setup.device).fit(text)
    peer.fit(*padded_everygram_pipeline(3, text))
    theirs = seconds(lambda: [peer.generate(10, ["<s>"] * 2, seed) for seed in range(50)]) / 500
    for count in (1, 1000):
        draw = partial(sp.generate, model, count, seed=0, max_length=10)
        words = sum(len(sentence.split()) for sentence in draw())
        yield Row(f"a word of {count:,} at once, trigram", seconds(draw) / words, "NLTK", theirs)


def fusion(setup: Setup) -> Iterator[Row]:
    """The processor is timed inside one `generate` call: two calls differ by more than it costs."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    network = AutoModelForCausalLM.from_pretrained(name).to(setup.device)
    model = sp.NGramLM(5, vocabulary=tokenizer).to(setup.device).fit(setup.corpus("brown", "train"))
    prompts = [" ".join(line.split()[:5]) for line in _lines(setup, "brown", "test")[:8]]
    for job, size, settings in (
        ("greedy", 1, {}),
        ("sampling, batch of 8", 8, {"do_sample": True}),
        ("4 beams, batch of 2", 2, {"num_beams": 4}),
    ):
        inputs = tokenizer(prompts[:size], padding=True, return_tensors="pt").to(setup.device)
        spent: list[float] = []
        timed = partial(_timed, sp.FusionProcessor(model), spent)
        options = {**settings, "logits_processor": [timed], "pad_token_id": tokenizer.eos_token_id}
        for tokens in (2, 20):  # the first call warms up
            spent.clear()
            start = _now()
            network.generate(**inputs, **options, min_new_tokens=tokens, max_new_tokens=tokens)
        added = sum(spent) / (_now() - start - sum(spent))
        yield Row(f"time that fusion adds to distilgpt2, {job}", 100 * added, unit="%")


def _timed(processor: Any, spent: list[float], input_ids: Tensor, scores: Tensor) -> Tensor:
    start = _now()
    scores = processor(input_ids, scores)
    spent.append(_now() - start)
    return scores


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()
