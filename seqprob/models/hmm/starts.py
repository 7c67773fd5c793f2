"""Where Baum-Welch starts, which decides how good an optimum it finds."""

from collections.abc import Iterator

import torch
from torch import Tensor

from seqprob.data import Packed, Vocabulary
from seqprob.models.hmm.estimation import Estimator, tag_counts
from seqprob.models.hmm.parameters import Parameters
from seqprob.ops.exchange import exchange_classes

_SPREAD = 2.0  # of a random start, in nats. EM stalls for long near the uniform point
_WORDS_PER_CLASS = 8  # with fewer, states tend to differ by context and not by their words
_LOOSE = 0.9  # the share of a word's count that starts where its neighbours would put it
_CELLS_AT_ONCE = 1 << 21


def _scattered(estimator: Estimator, generator: torch.Generator) -> Tensor:
    """`[V, S]`: each word's count, shared among its states at random."""
    noise = torch.randn(estimator.allowed.shape, generator=generator).to(estimator.allowed.device)
    shares = (noise * _SPREAD).exp() * estimator.allowed
    return shares * (estimator.word_counts / shares.sum(1).clamp(min=1e-30))[:, None]


def _smoothed_classes(train: Packed, vocabulary: Vocabulary, states: int) -> Parameters:
    """The counts of exchange classes, with each token shared among the classes that fit its place.

    EM never revives a zero, so hard classes would stay as they are.
    """
    words, end = len(vocabulary), vocabulary.eos_id
    events = train.events(end)
    classes = exchange_classes(events, states, fixed=[end], size=words) - 1
    classes[end] = states  # the boundary
    arcs, emissions = tag_counts(train, classes[train.ids], words, states)
    chain = (arcs + 0.1).float()
    chain /= chain.sum(1, keepdim=True)
    leaving, entering = chain[:, :states].contiguous(), chain[:states].T.contiguous()
    stream, by_place = classes[events], chain.new_zeros(words, states)
    columns = (
        part.split(_CELLS_AT_ONCE // states) for part in (stream.roll(1), events, stream.roll(-1))
    )
    for before, ids, after in zip(*columns, strict=True):
        fits = leaving.index_select(0, before).mul_(entering.index_select(0, after))
        by_place.index_add_(0, ids.long(), fits.div_(fits.sum(1, keepdim=True)))
    return Parameters(arcs + 1, emissions.float().lerp_(by_place, _LOOSE))


def starts(
    estimator: Estimator,
    train: Packed,
    vocabulary: Vocabulary,
    cluster: bool,
    count: int,
    seed: int,
) -> Iterator[Parameters]:
    """`count` starts: random, but with `cluster` and many words the first is of word classes."""
    states, generator = estimator.allowed.shape[1], torch.Generator().manual_seed(int(seed))
    cluster = cluster and int(estimator.word_counts.count_nonzero()) > _WORDS_PER_CLASS * states
    for number in range(count):
        if cluster and number == 0:
            yield estimator.maximize(_smoothed_classes(train, vocabulary, states))
        else:
            emissions = _scattered(estimator, generator)
            yield estimator.maximize(
                Parameters(emissions.new_ones(states + 1, states + 1), emissions)
            )
