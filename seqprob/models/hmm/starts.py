"""Where Baum-Welch starts, which decides how good an optimum it finds."""

from collections.abc import Iterator

import torch
from torch import Tensor

from seqprob.data import Packed, Vocabulary
from seqprob.ops.exchange import exchange_classes

from .estimation import Estimator, tag_counts
from .parameters import Parameters

_SPREAD = 2.0  # of a random start, in nats. EM stalls for long near the uniform point
_WORDS_PER_CLASS = 8  # with fewer, states tend to differ by context and not by their words
_LOOSE = 0.3  # the share of a word's count that starts outside its class


def _scattered(estimator: Estimator, generator: torch.Generator) -> Tensor:
    """`[V, S]`: each word's count, shared among its states at random."""
    noise = torch.randn(estimator.allowed.shape, generator=generator).to(estimator.allowed.device)
    shares = (noise * _SPREAD).exp() * estimator.allowed
    return shares * (estimator.word_counts / shares.sum(1).clamp(min=1e-30))[:, None]


def starts(
    estimator: Estimator,
    train: Packed,
    vocabulary: Vocabulary,
    cluster: bool,
    count: int,
    seed: int,
) -> Iterator[Parameters]:
    """`count` random starts. With `cluster` and many words, the first leans on word classes."""
    (words, states), generator = estimator.allowed.shape, torch.Generator().manual_seed(int(seed))
    cluster = cluster and int(estimator.word_counts.count_nonzero()) >= _WORDS_PER_CLASS * states
    for number in range(count):
        emissions = _scattered(estimator, generator)
        arcs = emissions.new_ones(states + 1, states + 1)
        if cluster and number == 0:
            end = vocabulary.eos_id
            classes = exchange_classes(train.events(end), states, fixed=[end], size=words) - 1
            counted = tag_counts(train, classes[train.ids], words, states)
            arcs, emissions = (
                arcs + counted.transitions,
                counted.emissions.lerp(emissions.double(), _LOOSE),
            )
        yield estimator.maximize(Parameters(arcs, emissions))
