"""The states of the HMM tagger: plain tags, and tags tied to a frequent word."""

from typing import NamedTuple

import torch
from torch import Tensor

from seqprob.data.tag_counts import TagCounts
from seqprob.ops.lattice.structures import check_indices, check_scores

_FREQUENT = 10  # a word needs more tokens than this to get states of its own
_MOST_STATES = 3000  # lexicalised ones: the transitions hold two numbers for each pair of states
_UNSEEN_STATE = 0.5  # added to every state's count, so that all are possible


class States(NamedTuple):
    """With T tags, states 0 to T - 1 are the plain tags and T is the sentence boundary.

    T + 1 stands for an unknown past, and the lexicalised states follow.
    """

    tags: Tensor
    """`[S]`, int32: each state's tag; T for the two that have none."""
    keys: Tensor
    """`[S - T - 2]`: word * T + tag for each lexicalised state, sorted."""
    counts: Tensor
    """`[S]`, float32: how often each emits a word in training, smoothed."""

    @classmethod
    def choose(cls, seen: TagCounts, tag_count: int, words: int, unk_id: int) -> "States":
        """Give the commonest `words` a state for each tag that they have more than once."""
        totals, pair_words = seen.word_totals(), seen.words()
        totals[unk_id] = 0
        chosen = torch.zeros_like(totals, dtype=torch.bool)
        chosen[totals.argsort(descending=True, stable=True)[:words]] = True
        own = (chosen & (totals > _FREQUENT))[pair_words] & (seen.counts > 1)
        commonest = seen.counts[own].argsort(descending=True, stable=True)[:_MOST_STATES]
        keys = (pair_words * tag_count + seen.tags)[own][commonest].sort().values
        tags = torch.cat([torch.arange(tag_count + 2).clamp(max=tag_count), keys % tag_count])
        states = cls(tags.int(), keys, torch.full((len(tags),), _UNSEEN_STATE, dtype=torch.float32))
        states.counts.index_add_(0, states.of(pair_words, seen.tags), seen.counts.float())
        return states

    @property
    def boundary(self) -> int:
        return len(self.tags) - len(self.keys) - 2

    def of(self, words: Tensor, tags: Tensor) -> Tensor:
        """`[N]`, int32: the states in which `words[N]` have `tags[N]`."""
        if not len(self.keys):
            return tags.int()
        keys = words.long() * self.boundary + tags
        places = torch.searchsorted(self.keys, keys).clamp_(max=len(self.keys) - 1)
        return (places + self.boundary + 2).where(self.keys[places] == keys, tags).int()

    def check(self, tag_count: int) -> None:
        """Raise `ValueError` unless these are states over `tag_count` tags."""
        if self.keys.ndim != 1 or self.keys.dtype != torch.int64:
            raise ValueError("the lexicalised states must be a vector of int64")
        check_indices("the states' tags", self.tags, tag_count + 1, tag_count + 2 + len(self.keys))
        check_scores("the states' counts", self.counts.log().abs(), len(self.tags))
