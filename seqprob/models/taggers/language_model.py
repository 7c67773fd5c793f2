"""The HMM tagger's side as a language model."""

from abc import abstractmethod
from typing import Any, TypeVar

import torch
from torch import Tensor

from seqprob.contracts import State
from seqprob.data import Packed, TokenizerSource, VocabularySource
from seqprob.models.base import BaseLM
from seqprob.models.tables import Tables
from seqprob.ops import lattice
from seqprob.ops.lattice import Candidates, Lattice, Transitions, incremental
from seqprob.ops.lattice.incremental import Frontier

Record = TypeVar("Record")


def held(record: type[Record], tables: Tables) -> Record:
    """The named tuple whose fields are these tables."""
    buffers: Any = tables._buffers
    return record(*(buffers[name] for name in record._fields))  # type: ignore[attr-defined]


class LatticeLM(BaseLM):
    """A second-order HMM in which few states can emit each word.

    Attributes:
        transitions: The tables of a `Transitions`, in log-probabilities.
        emissions: Those of `Candidates`: for each word, log P(word | state).
    """

    def __init__(
        self, vocabulary: VocabularySource = None, tokenizer: TokenizerSource = None
    ) -> None:
        super().__init__(vocabulary, tokenizer)
        self.transitions, self.emissions = Tables(), Tables()

    @property
    @abstractmethod
    def _boundary(self) -> int:
        """The state that opens and closes sentences. The next one stands for an unknown past."""

    @property
    def state_transitions(self) -> Transitions:
        """The transitions, as `seqprob.ops.lattice` takes them."""
        self.require_fitted()
        return held(Transitions, self.transitions)

    def _check_tables(self, states: int) -> None:
        self.state_transitions.check()
        held(Candidates, self.emissions).check(states, len(self.vocabulary))
        if len(self.transitions.starts) != states:
            raise ValueError("the transitions do not fit the states")

    def _openings(self, count: int, bos: bool) -> Tensor:
        opening = self._boundary + (not bos)
        return torch.full((count,), opening, dtype=torch.int32, device=self.device)

    def _lattice(
        self, candidates: Candidates, rows: Tensor, offsets: Tensor, bos: bool = True
    ) -> Lattice:
        openings = self._openings(len(offsets) - 1, bos)
        return Lattice(
            candidates, rows.contiguous(), offsets.contiguous(), openings, self._boundary
        )

    def event_log_probs(self, sentences: Packed, bos: bool = True) -> Tensor:
        emissions = held(Candidates, self.emissions)
        words = self._lattice(emissions, sentences.ids.int(), sentences.offsets, bos)
        return lattice.forward(words, self.state_transitions, check=False).float()

    def start(self, batch_size: int, bos: bool = True) -> State:
        openings = self._openings(batch_size, bos)
        return tuple(incremental.start(openings, int(self.emissions.first.diff().max())))

    def step(self, state: State, ids: Tensor) -> State:
        ids = ids.masked_fill(ids == self.vocabulary.bos_id, self.vocabulary.unk_id)
        candidates = held(Candidates, self.emissions).padded(ids, state[0].shape[1])
        return tuple(incremental.advance(Frontier(*state), self.state_transitions, *candidates))

    def predict(self, state: State) -> Tensor:
        emissions = held(Candidates, self.emissions)
        states = incremental.next_states(Frontier(*state), self.state_transitions)
        joint = states.T[emissions.states] * emissions.scores.exp()[:, None]
        words = joint.new_zeros(len(self.vocabulary), len(states))
        return words.index_add_(0, emissions.owners(), joint).T.contiguous().log_()
