"""The best sentence, and the sum over all, where each position has a few candidate words.

Up to order 3 every trigram is scored and `ops.lattice` searches them exactly. Higher orders use
the beam search that serves all models.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from seqprob.contracts import LanguageModel
from seqprob.data import Packed
from seqprob.decoding.lattices import Choices, WordLattices, search, word_choices
from seqprob.ops import lattice
from seqprob.ops.lattice import Candidates, Lattice, Transitions
from seqprob.ops.segments import offsets_of, owners, ranges, split_list
from seqprob.runtime.checks import check_integer
from seqprob.runtime.threads import even_ranges, weighted_ranges

_ARCS_AT_ONCE = 1 << 21
_MOST_ARCS = 1 << 28


class BestWords(NamedTuple):
    words: list[str]
    """Empty if every sentence is impossible."""
    score: float
    """Its log-probability, the end included, and the scores of its candidates."""


def best_words(
    model: LanguageModel, order: int, lattices: WordLattices, beam: int
) -> list[BestWords]:
    """See `NGramLM.viterbi`."""
    check_integer("beam", beam, 1)
    choices, words = word_choices(model, lattices)
    if order > 3:
        best = search(model, choices, beam)
        paths, scores = best.paths.tolist(), best.scores.tolist()
    else:
        paths, scores = [], []
        for own, transitions, entries in _exact_lattices(model, choices):
            states, totals = lattice.viterbi(own, transitions, check=False)
            paths += entries[states].tolist()
            scores += totals.tolist()
    sentences = split_list(list(map(words.__getitem__, paths)), choices.offsets)
    return [
        BestWords(s * (score > -math.inf), score)
        for s, score in zip(sentences, scores, strict=True)
    ]


def log_totals(model: LanguageModel, order: int, lattices: WordLattices, beam: int) -> Tensor:
    """See `NGramLM.log_partition`."""
    check_integer("beam", beam, 1)
    choices, totals = word_choices(model, lattices)[0], []
    if order > 3:
        return search(model, choices, beam, summing=True).scores
    for own, transitions, _ in _exact_lattices(model, choices):
        gains = lattice.forward(own, transitions, check=False)
        totals += Packed(own.rows, own.offsets).sum_events(gains).tolist()
    return torch.tensor(totals, dtype=torch.float64, device=model.device)


def _last_log_probs(model: LanguageModel, ngrams: Tensor) -> Tensor:
    """`[N]`: log P(last word | the others) for `ngrams[N, n]`, which may start with some -1."""
    real = ngrams >= 0
    sentences = Packed(ngrams[real], offsets_of(real.sum(1)))
    return model.event_log_probs(sentences, bos=False)[sentences.event_offsets[1:] - 2]


def _exact_lattices(
    model: LanguageModel, choices: Choices
) -> Iterator[tuple[Lattice, Transitions, Tensor]]:
    """Runs of sentences with all their trigrams scored, and each state's candidate.

    Every candidate is a state of its own, so only neighbours need transitions. A sentence's two
    openings are one state, whose pair with itself comes after its pairs with the first words.
    """
    vocabulary, offsets, ids = model.vocabulary, choices.offsets, choices.tokens.ids
    entries = torch.arange(len(ids), dtype=torch.int32, device=ids.device)
    lists = Candidates(choices.first, entries, choices.scores)
    padded = F.pad(lists.first.diff().double(), (2, 0), value=1)
    costs = offsets_of(padded[2:] * padded[1:-1] * padded[:-2])[offsets]
    if len(costs) > 1 and costs.diff().max() > _MOST_ARCS:
        raise ValueError(f"a sentence has more than {_MOST_ARCS:,} trigrams; give fewer candidates")
    for begin, end in weighted_ranges(costs.long().cpu().numpy(), _ARCS_AT_ONCE):
        positions = torch.arange(int(offsets[begin]), int(offsets[end]), device=ids.device)
        own, lengths = lists.select(positions), offsets[begin : end + 1].diff()
        # Places: each sentence's opening, its positions, and its closing.
        places = offsets_of(lengths + 2)
        inner = ranges(places[:-1] + 1, lengths)
        sizes = places.new_ones(int(places[-1])).index_copy_(0, inner, own.first.diff())
        first, place = offsets_of(sizes), owners(sizes)
        states = ranges(first[inner], sizes[inner])
        openings, closings = first[places[:-1]], first[places[1:] - 1]
        words = ids.new_full(place.shape, vocabulary.bos_id).index_fill_(
            0, closings, vocabulary.eos_id
        )
        words[states] = ids[own.states]
        ranks = torch.arange(len(place), device=ids.device) - first[place]

        following = F.pad(sizes[1:], (0, 1))[place].index_fill_(0, closings, 0)
        slots = ranks.index_copy(0, openings, following[openings])
        fanouts = following.index_add(0, openings, torch.ones_like(openings))
        starts, a, b = offsets_of(fanouts), owners(fanouts), ranges(first[place + 1], fanouts)
        twice = starts[openings + 1] - 1
        b[twice] = openings
        pairs, c = owners(following[b]), ranges(first[place[b] + 1], following[b])
        before = words[a].index_fill_(0, twice, -1)
        table = own.scores.new_empty(len(c))
        for span in even_ranges(len(c), _ARCS_AT_ONCE):
            at = slice(*span)
            trigrams = torch.stack([before[pairs[at]], words[b[pairs[at]]], words[c[at]]], 1)
            table[at] = _last_log_probs(model, trigrams)

        # Pairs that are never followed, and the closing's, point at the start of their tables.
        contexts = offsets_of(following[b])[:-1].masked_fill(following[b] == 0, 0)
        indices = (starts[:-1].index_fill(0, closings, 0), slots, ranks, contexts)
        transitions = Transitions._make(
            [*(i.int() for i in indices), table.new_zeros(len(a)), table]
        )
        rows, candidates = positions - positions[:1], own._replace(states=states.int())
        sentences = Lattice(
            candidates, rows.int(), offsets_of(lengths), openings.int(), int(closings[0])
        )
        yield sentences, transitions, torch.zeros_like(words).index_copy_(0, states, own.states)
