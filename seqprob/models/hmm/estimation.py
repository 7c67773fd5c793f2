"""From counts, observed or expected, to an HMM's tables."""

from dataclasses import dataclass

import torch
from torch import Tensor

from seqprob.data import Packed, Vocabulary
from seqprob.models.hmm.parameters import Parameters
from seqprob.models.rare_words import novel_counts, seen_once
from seqprob.ops.chain.symbols import symbol_counts


def tag_counts(sentences: Packed, tags: Tensor, words: int, states: int) -> Parameters:
    """The counts of arcs and emissions along the states `tags[N]`."""
    stream = Packed(tags, sentences.offsets).events(states).long()  # the boundary ends each one
    arcs = torch.bincount(stream.roll(1) * (states + 1) + stream, minlength=(states + 1) ** 2)
    emissions = torch.bincount(sentences.ids.long() * states + tags, minlength=words * states)
    return Parameters(arcs.view(states + 1, -1).double(), emissions.view(words, -1).double())


def expected_counts(parameters: Parameters, sentences: Packed) -> tuple[Parameters, Tensor]:
    """The E step: counts, and each sentence's log-probability."""
    counts = symbol_counts(parameters.chains(sentences))
    arcs = torch.nn.functional.pad(counts.transitions, (0, 1, 0, 1))
    arcs[-1, :-1], arcs[:-1, -1] = counts.initial, counts.final
    return Parameters(arcs, counts.emissions), counts.totals


@dataclass(frozen=True)
class Estimator:
    """The M step. The settings are those of `HMM`.

    Attributes:
        allowed: `[V, S]`: whether a state may emit a word.
        word_counts: `[V]`: how often the training text predicts each id, in the dtype that
            the tables are to have.
        possible_arcs: `[S + 1, S + 1]`: the transitions that may have mass; by default, all.
    """

    allowed: Tensor
    word_counts: Tensor
    vocabulary: Vocabulary
    end: bool
    transition_prior: float
    emission_prior: float
    smoothing: float
    possible_arcs: Tensor | None = None

    def maximize(self, counts: Parameters) -> Parameters:
        """The mode of the posterior under Dirichlet priors (Gauvain and Lee 1994)."""
        emissions = counts.emissions.to(self.word_counts.dtype) + self.emission_prior
        return Parameters(self._transitions(counts), _normalized(emissions, self.allowed))

    def log_prior(self, parameters: Parameters) -> float:
        """What `maximize` adds to the log-likelihood in the objective that it raises."""
        priors, total = (self.transition_prior, self.emission_prior), 0.0
        for prior, table in zip(priors, parameters, strict=True):
            if prior:
                total += prior * float(table.nan_to_num(neginf=0).sum(0).double().sum())
        return total

    def smooth(self, counts: Parameters) -> Parameters:
        """The tables for new text, in which a word may have other states, or be unknown.

        Each word's states are interpolated with those of the words seen once, the more so the
        rarer it is. Unseen words and `<unk>` take those states too.
        """
        if not self.smoothing:
            return self.maximize(counts)
        seen = self.word_counts[:, None]
        emissions = counts.emissions.to(seen.dtype, copy=True)
        rare = emissions[seen_once(self.word_counts, self.vocabulary)].sum(0)
        open_states = rare + emissions[self.vocabulary.unk_id] + 1 / len(rare)
        open_states /= open_states.sum()
        emissions.add_(open_states * self.smoothing).mul_(seen / (seen + self.smoothing))
        emissions.addr_(novel_counts(self.word_counts, self.vocabulary).to(seen.dtype), open_states)
        return Parameters(self._transitions(counts), _normalized(emissions, self.allowed))

    def _transitions(self, counts: Parameters) -> Tensor:
        possible = torch.ones_like(counts.transitions)
        if self.possible_arcs is not None:
            possible *= self.possible_arcs
        if not self.end:
            possible[:, -1] = 0
        table = _normalized((counts.transitions + self.transition_prior).T, possible.T).T
        if not self.end:
            table[:, -1] = 0
        return table.to(self.word_counts.dtype)


def _normalized(counts: Tensor, allowed: Tensor) -> Tensor:
    """The log of each column's distribution over its allowed rows, in place."""
    totals = counts.mul_(allowed).sum(0)
    if (unused := totals == 0).any():  # any distribution suits a state that never needs one
        counts[:, unused] = allowed[:, unused].to(counts.dtype)
        totals = counts.sum(0)
    return counts.div_(totals.masked_fill_(totals == 0, 1)).log_()
