"""The best sentence, and the sum over all, where each position has a few candidate words."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from seqprob.contracts import LanguageModel
from seqprob.data import Packed
from seqprob.data.encoding import encode_sentences
from seqprob.ops import lattice
from seqprob.ops.lattice import Candidates, Lattice, Transitions
from seqprob.ops.lattice.structures import check_scores
from seqprob.ops.segments import offsets_of, owners, ranges
from seqprob.runtime.checks import check_integer
from seqprob.runtime.threads import even_ranges, weighted_ranges

WordLattices = Sequence[Sequence[str | Iterable[str] | Mapping[str, float]]]
"""For each position of each sentence: a word, some words, or words with log scores to add."""

_ARCS_AT_ONCE = 1 << 21
_MOST_ARCS = 1 << 28


class BestWords(NamedTuple):
    words: list[str]
    """Empty if every sentence is impossible."""
    score: float
    """Its log-probability, the end included, and the scores of its candidates."""


class _Choices(NamedTuple):
    lists: Candidates
    """One for each position. A state is the candidate's place in `words`."""
    offsets: Tensor
    """`[B + 1]`, in positions."""
    words: list[str]
    ids: Tensor


def best_words(
    model: LanguageModel, order: int, lattices: WordLattices, beam: int
) -> list[BestWords]:
    """See `NGramLM.viterbi`."""
    choices = _encode(model, lattices, beam)
    if order > 3:
        found = [_search(model, order, choices, span, beam, False) for span in _spans(choices)]
    else:
        found = []
        for own, transitions, entries in _exact_lattices(model, choices):
            states, scores = lattice.viterbi(own, transitions, check=False)
            paths = (part.tolist() for part in entries[states].split(own.offsets.diff().tolist()))
            found += zip(paths, scores.tolist(), strict=True)
    spell = choices.words.__getitem__
    return [BestWords(list(map(spell, path * (score > -math.inf))), score) for path, score in found]


def log_totals(model: LanguageModel, order: int, lattices: WordLattices, beam: int) -> Tensor:
    """See `NGramLM.log_partition`."""
    choices, totals = _encode(model, lattices, beam), []
    if order > 3:
        totals = [_search(model, order, choices, span, beam, True)[1] for span in _spans(choices)]
    else:
        for own, transitions, _ in _exact_lattices(model, choices):
            gains = lattice.forward(own, transitions, check=False)
            totals += Packed(own.rows, own.offsets).sum_events(gains).tolist()
    return torch.tensor(totals, dtype=torch.float64, device=model.device)


def _encode(model: LanguageModel, lattices: Any, beam: int) -> _Choices:
    check_integer("beam", beam, 1)
    try:
        if str in set(map(type, [lattices, *lattices])):
            raise TypeError("a string is no list")
        positions = list(map(_scored, chain.from_iterable(lattices)))
        scores = torch.tensor(
            list(chain.from_iterable(map(dict.values, positions))), dtype=torch.float32
        )
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"expected a list of sentences, each a list of candidates: {error}"
        ) from None
    words = list(chain.from_iterable(positions))
    if not all(positions) or set(map(type, words)) - {str}:
        raise ValueError("every position needs at least one candidate, and each is a string")
    check_scores("the candidates' scores", scores)
    vocabulary, device = model.vocabulary, model.device
    ids = vocabulary.encode(encode_sentences([words], vocabulary.tokenizer, keep_markers=True)).ids
    first, offsets = (
        offsets_of(torch.tensor(list(map(len, parts)), dtype=torch.int64, device=device))
        for parts in (positions, lattices)
    )
    states = torch.arange(len(words), dtype=torch.int32, device=device)
    return _Choices(Candidates(first, states, scores.to(device)), offsets, words, ids.to(device))


def _scored(position: Any) -> dict[str, float]:
    if isinstance(position, Mapping):
        return dict(position)
    return dict.fromkeys([position] if isinstance(position, str) else position, 0.0)


def _spans(choices: _Choices) -> Iterator[tuple[int, int]]:
    return pairwise(choices.offsets.tolist())


def _last_log_probs(model: LanguageModel, ngrams: Tensor) -> Tensor:
    """`[N]`: log P(last word | the others) for `ngrams[N, n]`, which may start with some -1."""
    real = ngrams >= 0
    sentences = Packed(ngrams[real], offsets_of(real.sum(1)))
    return model.event_log_probs(sentences, bos=False)[sentences.event_offsets[1:] - 2]


def _exact_lattices(
    model: LanguageModel, choices: _Choices
) -> Iterator[tuple[Lattice, Transitions, Tensor]]:
    """Runs of sentences with all their trigrams scored, and each state's place in `words`.

    Every candidate is a state of its own, so only neighbours need transitions. A sentence's two
    openings are one state, whose pair with itself comes after its pairs with the first words.
    """
    vocabulary, (lists, offsets, _, ids) = model.vocabulary, choices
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


def _search(
    model: LanguageModel,
    order: int,
    choices: _Choices,
    span: tuple[int, int],
    beam: int,
    summing: bool,
) -> tuple[list[int], float]:
    """One sentence's best candidates and score, or its total, over the `beam` best histories.

    Hypotheses with the same last `order - 1` words are merged, so a beam that holds all is exact.
    """
    lists, ids, vocabulary = choices.lists, choices.ids, model.vocabulary
    histories = F.pad(ids.new_tensor([[vocabulary.bos_id]]), (order - 2, 0), value=-1)
    scores, steps = lists.scores.new_zeros(1, dtype=torch.float64), []
    for begin, end in pairwise(lists.first[span[0] : span[1] + 1].tolist()):
        words = ids[begin:end].repeat(len(scores))[:, None]
        ngrams = torch.cat([histories.repeat_interleave(end - begin, 0), words], 1)
        extended = (scores[:, None] + lists.scores[begin:end]).flatten()
        extended, ranking = (extended + _last_log_probs(model, ngrams)).sort(
            descending=True, stable=True
        )
        histories, merged = ngrams[ranking, 1:].unique(dim=0, return_inverse=True)
        everyone = torch.arange(len(merged), device=ids.device)
        leaders = merged.new_empty(len(histories)).scatter_reduce_(
            0, merged, everyone, "amin", include_self=False
        )
        scores = extended[leaders]
        if summing:
            shares = (extended - scores.nan_to_num(neginf=0)[merged]).exp()
            scores = scores + torch.zeros_like(scores).index_add_(0, merged, shares).log()
        scores, kept = scores.topk(min(beam, len(scores)))
        histories = histories[kept]
        steps.append((ranking[leaders[kept]].tolist(), begin, end - begin))
    scores = scores + _last_log_probs(model, F.pad(histories, (0, 1), value=vocabulary.eos_id))
    path, hypothesis = [], int(scores.argmax())
    for sources, begin, size in reversed(steps):
        hypothesis, choice = divmod(sources[hypothesis], size)
        path.append(begin + choice)
    return path[::-1], float(scores.logsumexp(0) if summing else scores.max())
