"""Viterbi search through sentences that have a few candidates at each position."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from seqprob.contracts.inference import inference
from seqprob.contracts.language_model import LanguageModel, State
from seqprob.data import Packed
from seqprob.data.encoding import encode_sentences
from seqprob.decoding.stepping import continuation_log_probs, end_log_probs, rows_at_once
from seqprob.ops.lattice.structures import check_scores
from seqprob.ops.segments import best_first_by_group, offsets_of, owners, places_within, ranges

WordLattices = Sequence[Sequence[str | Iterable[str] | Mapping[str, float]]]
"""For each position of each sentence: a word, some words, or words with log scores to add."""

_EXTENSIONS_AT_ONCE = 1 << 22
_LONGEST_MERGED = 64


class Choices(NamedTuple):
    """B sentences of P positions, with C candidates in all.

    Attributes:
        offsets: `[B + 1]`, in positions.
        first: `[P + 1]`, in candidates. Every position has at least one.
        scores: `[C]`: log scores to add to the model's.
        tokens: Each candidate's ids. A word may be several tokens.
    """

    offsets: Tensor
    first: Tensor
    scores: Tensor
    tokens: Packed


class Found(NamedTuple):
    paths: Tensor
    """`[P]`: the candidate chosen at each position."""
    scores: Tensor
    """`[B]`, float64: that of each best path, the sentence's end included."""


def word_choices(model: LanguageModel, lattices: Any) -> tuple[Choices, list[str]]:
    """`WordLattices` whose candidates are single tokens, on the model's device; and the words."""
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
    tokens = Packed(ids, torch.arange(len(words) + 1)).to(device)
    return Choices(offsets, first, scores.to(device), tokens), words


def _scored(position: Any) -> dict[str, float]:
    if isinstance(position, Mapping):
        return dict(position)
    return dict.fromkeys([position] if isinstance(position, str) else position, 0.0)


class _Beam(NamedTuple):
    """H hypotheses, in the order of their sentences."""

    sentences: Tensor
    scores: Tensor
    recent: Tensor
    """`[H, m]`: the last choices, which with one more decide the model's state."""

    def take(self, rows: Tensor | slice) -> "_Beam":
        return _Beam(*(part[rows] for part in self))


@inference
def search(
    model: LanguageModel,
    choices: Choices,
    beam: int,
    *,
    margin: float = math.inf,
    floor: float = -math.inf,
    summing: bool = False,
) -> Found:
    """The best path through each sentence, for any model, with many sentences in step.

    Hypotheses that the model cannot tell apart are merged, so a beam that holds the rest is exact.
    A model that has a kernel for all this offers it as `_search_on_cpu`.

    Args:
        model: Its device is that of `choices`.
        choices: The candidates.
        beam: The most hypotheses that a sentence keeps at a position.
        margin: Also drop those that are this many nats behind its best.
        floor: The least log-probability that a token can have.
        summing: Make the scores the logs of the sums over all the paths kept.
    """
    if choices.first.is_cpu and (compiled := getattr(model, "_search_on_cpu", None)):
        return Found(*compiled(choices, beam=beam, margin=margin, floor=floor, summing=summing))
    lengths, counts = choices.offsets.diff(), choices.first.diff()
    found = Found(torch.zeros_like(counts), torch.zeros_like(lengths, dtype=torch.float64))
    if len(lengths):
        widest = int(counts.max()) if len(counts) else 1
        size = min(rows_at_once(model), _EXTENSIONS_AT_ONCE // widest) // beam
        for batch in lengths.argsort(descending=True).split(max(1, size)):
            _Search(model, choices, beam, margin, floor, summing).run(batch, found)
    return found


class _Search(NamedTuple):
    model: LanguageModel
    choices: Choices
    beam: int
    margin: float
    floor: float
    summing: bool

    def run(self, batch: Tensor, found: Found) -> None:
        """Fill in `found` for these sentences. The longest come first, so the last end first."""
        model, starts = self.model, self.choices.offsets[batch]
        lengths, device = self.choices.offsets[batch + 1] - starts, batch.device
        live = _Beam(
            torch.arange(len(batch), device=device),
            found.scores.new_zeros(len(batch)),
            batch.new_zeros(len(batch), 0),
        )
        state, winners, steps = model.start(len(batch)), torch.zeros_like(batch), []
        for place in range(int(lengths[0]) + 1):
            going = int((lengths[live.sentences] > place).sum())
            if going < len(live.scores):
                ended, rows = live.take(slice(going, None)), torch.arange(going, len(live.scores))
                endings = end_log_probs(model, model.reorder(state, rows)).clamp(min=self.floor)
                sentences, groups = ended.sentences.unique_consecutive(return_inverse=True)
                scores, leaders = self._merge(ended.scores + endings, groups, len(sentences))
                found.scores[batch[sentences]], winners[sentences] = scores, going + leaders
            if going:
                live = live.take(slice(going))
                live, parents, chosen = self._extend(live, state, starts[live.sentences] + place)
                state = self._advance(model.reorder(state, parents), chosen)
                steps.append((parents, chosen))
        for place, (parents, chosen) in reversed(list(enumerate(steps))):
            inside = slice(int((lengths > place).sum()))
            found.paths[starts[inside] + place] = chosen[winners[inside]]
            winners[inside] = parents[winners[inside]]

    def _extend(self, live: _Beam, state: State, positions: Tensor) -> tuple[_Beam, Tensor, Tensor]:
        """The hypotheses one position on, with the parent and the candidate of each."""
        _, first, own, tokens = self.choices
        counts = first[positions + 1] - first[positions]
        parents, ranks = owners(counts), places_within(counts)
        candidates = first[positions][parents] + ranks
        scores = continuation_log_probs(
            self.model, state, parents, tokens.select(candidates), self.floor
        )
        scores += live.scores[parents] + own[candidates]
        kept = torch.arange(len(scores), device=scores.device)
        remembered = self.model.context_length
        merges = remembered is not None and remembered <= _LONGEST_MERGED
        if merges:
            classes = _classes(live.sentences, live.recent)
            sizes = counts.new_zeros(int(classes.max()) + 1).scatter_(0, classes, counts)
            groups = offsets_of(sizes)[classes][parents] + ranks
            scores, kept = self._merge(scores, groups, int(sizes.sum()))
        best = self._prune(scores, live.sentences[parents[kept]])
        scores, kept = scores[best], kept[best]
        parents, recent = parents[kept], live.recent[parents[kept]]
        if remembered and merges and remembered > 1:
            recent = torch.cat([recent, ranks[kept, None]], 1)[:, 1 - remembered :]
        return _Beam(live.sentences[parents], scores, recent), parents, candidates[kept]

    def _merge(self, scores: Tensor, groups: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Each group's score, and the place of its best member."""
        best = _maxima(scores, groups, count)
        places = (scores == best[groups]).nonzero()[:, 0]
        leaders = places.new_empty(count).scatter_reduce_(
            0, groups[places], places, "amin", include_self=False
        )
        if self.summing:
            shares = (scores - best.nan_to_num(neginf=0)[groups]).exp()
            best = best + torch.zeros_like(best).index_add_(0, groups, shares).log()
        return best, leaders

    def _prune(self, scores: Tensor, sentences: Tensor) -> Tensor:
        """The places of the hypotheses that stay. `sentences` ascends."""
        count = int(sentences[-1]) + 1
        least = _maxima(scores, sentences, count)[sentences] - self.margin
        near = (scores >= least).nonzero()[:, 0]
        sizes = sentences[near].bincount()
        if sizes.max() <= self.beam:
            return near
        near = near[best_first_by_group(scores[near], sentences[near])]
        return near[ranges(offsets_of(sizes)[:-1], sizes.clamp(max=self.beam))]

    def _advance(self, state: State, candidates: Tensor) -> State:
        for ids in self.choices.tokens.select(candidates).padded(-1).T:
            state = self.model.advance(state, ids, ids >= 0)
        return state


def _maxima(scores: Tensor, groups: Tensor, count: int) -> Tensor:
    return scores.new_full((count,), -math.inf).scatter_reduce_(0, groups, scores, "amax")


def _classes(sentences: Tensor, recent: Tensor) -> Tensor:
    """`[H]`: a number from 0 for each distinct (sentence, recent choices), in their order."""
    radix = int(F.pad(recent, (0, 1)).max()) + 1
    keys, bound = sentences, int(sentences[-1]) + 1
    for column in recent.T:
        if bound * radix >= 2**62:
            keys, bound = keys.unique(return_inverse=True)[1], len(keys)
        keys, bound = keys * radix + column, bound * radix
    return keys.unique(return_inverse=True)[1]
