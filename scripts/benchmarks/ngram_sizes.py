"""What a smaller n-gram model costs in perplexity, beside the whole model."""

from collections.abc import Iterator

import seqprob as sp

from .harness import Row, Setup


def rows(setup: Setup) -> Iterator[Row]:
    counts = sp.NGramCounts(setup.corpus("mixed", "train"), 5, device=setup.device)
    test = sp.Corpus.read(setup.corpus("mixed", "test"))

    def fit(cutoffs: int | list[int]) -> sp.NGramLM:
        return sp.NGramLM(5, cutoffs=cutoffs).to(setup.device).fit(counts)

    whole = fit(0)
    baseline = sp.perplexity(whole, test).perplexity
    for name, make in {
        "whole": lambda: whole,
        "quantize()": whole.quantize,
        "cutoffs=[0, 1]": lambda: fit([0, 1]),
        "cutoffs=1": lambda: fit(1),
        "prune(1e-8)": lambda: whole.prune(1e-8),
        "prune(1e-7)": lambda: whole.prune(1e-7),
    }.items():
        model = make()
        job = f"{name}: {sum(model.ngram_counts):,} n-grams, {model.size_bytes / 1e6:.0f} MB"
        yield Row(job, sp.perplexity(model, test).perplexity, "whole", baseline, "perplexity")
