"""The contract that every language model fulfils."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from seqprob.contracts.inference import inference
from seqprob.contracts.token_scores import TokenScores
from seqprob.data import EOS, Corpus, Packed, Sentences, Vocabulary
from seqprob.ops.segments import ranges, split_list
from seqprob.runtime.checks import check_integer

State = tuple[Tensor, ...]
"""What a model remembers of B hypotheses: tensors whose first dimension is B.

Their other dimensions may change with a step. `advance` then pads the shorter rows with zeros.
"""

_BATCH_EVENTS = 1 << 12
_PIECE_EVENTS = 1 << 22
_PROMPT_TOKENS = 1 << 14


class LanguageModel(nn.Module, ABC):
    """A distribution over sentences, in natural logs.

    A sentence of n tokens has n + 1 events: `</s>` is predicted, and `<s>` never is.

    A subclass gives `vocabulary`, `start`, `step` and `predict`, and inherits the rest. For speed
    it overrides `event_log_probs` and `steps`, and a sparse model `sample_next` and `top_k`.
    A model that remembers earlier sentences also gives `carries_state` and `next_sentence`, and
    for speed `stream_log_probs`.
    """

    vocabulary: Vocabulary

    @property
    def normalized(self) -> bool:
        """Whether the scores are probabilities that sum to 1, as a perplexity requires."""
        return True

    @property
    def context_length(self) -> int | None:
        """How many of the last words decide the state, or None if all of them do."""
        return None

    @property
    def carries_state(self) -> bool:
        """Whether earlier sentences of a document matter under the `stream` protocol."""
        return False

    @property
    def sparse(self) -> bool:
        """Whether `sample_next`, `top_k` and `predict_at` avoid making all of `predict`."""
        return False

    @property
    def device(self) -> torch.device:
        tensor = next(chain(self.buffers(), self.parameters()), None)
        return torch.device("cpu") if tensor is None else tensor.device

    # The incremental side: batched, and on the device.

    @abstractmethod
    def start(self, batch_size: int, bos: bool = True) -> State:
        """B hypotheses at the start of a sentence or, without `bos`, with no context at all."""

    @abstractmethod
    def step(self, state: State, ids: Tensor) -> State:
        """A new state after `ids[B]`, which are valid int64 ids. Callers use `advance`."""

    @abstractmethod
    def predict(self, state: State) -> Tensor:
        """`[B, V]`: log P(next word | hypothesis)."""

    def steps(self, state: State, ids: Tensor) -> State:
        """`step` through each column of `ids[B, T]`, where T is at least 1."""
        if self.context_length is not None:
            ids = ids[:, max(ids.shape[1] - self.context_length, 0) :]
        for column in ids.T:
            state = self.step(state, column)
        return state

    def predict_at(self, state: State, rows: Tensor, ids: Tensor) -> Tensor:
        """`[N]`: `predict(state)[rows, ids]`, for valid int64 `rows[N]` and `ids[N]`."""
        return self.predict(state)[rows, ids]

    def next_sentence(self, state: State) -> State:
        """From the state after a sentence's last word, that at the start of the next sentence."""
        return self.start(len(state[0]))

    def advance(self, state: State, ids: Tensor, mask: Tensor | None = None) -> State:
        """The state after `ids[B]`. Where `mask[B]` is False, a row stands still whatever its id.

        Off the CPU, where a check would wait for the device, an id out of range is `<unk>`.
        """
        size, device = len(state[0]), state[0].device
        ids = _integers("ids", ids, 1, device).long()
        mask = None if mask is None else torch.as_tensor(mask, dtype=torch.bool, device=device)
        if ids.shape != (size,) or (mask is not None and mask.shape != (size,)):
            raise ValueError(f"ids and mask must have the shape [{size}], as the state has")
        if ids.is_cpu:
            self.vocabulary.check_ids(ids if mask is None else ids[mask])
        known = (ids >= 0) & (ids < len(self.vocabulary))
        moved = self.step(state, ids.where(known, self.vocabulary.unk_id))
        if mask is None:
            return moved
        return tuple(rows_where(mask, new, old) for new, old in zip(moved, state, strict=True))

    def reorder(self, state: State, indices: Tensor) -> State:
        """The hypotheses `indices[B']`, which may repeat or leave out rows."""
        indices = _integers("indices", indices, 1, state[0].device)
        if indices.is_cpu and len(indices):
            for index in indices.aminmax():
                check_integer("an index", int(index), 0, len(state[0]) - 1)
        return tuple(part.index_select(0, indices) for part in state)

    def sample_next(self, state: State, generator: torch.Generator | None = None) -> Tensor:
        """`[B]`: a next word for each hypothesis, drawn from the model's distribution.

        A hypothesis that no word can follow, as an HMM's after its end, gets `</s>`.
        """
        probs = self.predict(state).softmax(-1).nan_to_num(0)
        probs[:, self.vocabulary.eos_id] += probs.sum(1) == 0
        return torch.multinomial(probs, 1, generator=generator)[:, 0]

    def top_k(self, state: State, k: int) -> tuple[Tensor, Tensor]:
        """The log-probabilities and ids, each `[B, k]`, of the likeliest next words."""
        check_integer("k", k, 1, len(self.vocabulary))
        log_probs, ids = self.predict(state).topk(k)
        return log_probs, ids

    # Whole sentences, as ids. These keep gradients.

    def event_log_probs(self, sentences: Packed, bos: bool = True) -> Tensor:
        """`[N + B]`: the log-probability of every event of valid sentences on this device."""

        def step_through(batch: Packed) -> Tensor:
            targets = batch.pad_events(batch.events(self.vocabulary.eos_id).long())
            columns = [
                self.predict(state).gather(1, ids[:, None])
                for state, ids in zip(self._states(batch, bos), targets.T, strict=True)
            ]
            return batch.unpad_events(torch.cat(columns, 1))

        return self.in_length_batches(sentences, step_through, _BATCH_EVENTS)

    def stream_log_probs(
        self, sentences: Packed, carried: State | None = None
    ) -> tuple[Tensor, State | None]:
        """`event_log_probs` with state carried through each document, and what to carry on.

        Args:
            sentences: Valid sentences on this device, with their `documents`.
            carried: What the last call returned, if the first document goes on from there.
        """
        if not (self.carries_state and len(sentences)):
            return self.event_log_probs(sentences), carried
        state, eos = carried or self.start(1), self.vocabulary.eos_id
        rows = split_list(sentences.events(eos).long(), sentences.event_offsets)
        opens = sentences.document_starts.tolist()
        values = []
        for number, row in enumerate(rows):
            if number and opens[number]:
                state = self.start(1)
            for left, ids in enumerate(row.split(1), 1 - len(row)):
                values.append(self.predict(state)[0, ids])
                state = self.step(state, ids) if left else self.next_sentence(state)
        return torch.cat(values), state

    def event_orders(self, sentences: Packed, bos: bool = True) -> Tensor | None:
        """`[N + B]`: the length of the n-gram that matched each event, if the model has n-grams."""
        return None

    @staticmethod
    def in_length_batches(
        sentences: Packed, per_event: Callable[[Packed], Tensor], events: int
    ) -> Tensor:
        """`per_event(sentences)`, computed on batches that pad to at most `events` events."""
        if not (batches := sentences.length_batches(events)):
            return torch.zeros(0, device=sentences.ids.device)
        values = torch.cat([per_event(sentences.select(batch)) for batch in batches])
        order = torch.cat(batches)
        places = ranges(sentences.event_offsets[order], sentences.lengths[order] + 1)
        return torch.empty_like(values).scatter(0, places, values)

    def log_probs(self, ids: Tensor, lengths: Tensor | None = None, bos: bool = True) -> Tensor:
        """`[B, T + 1]`: each token's log-probability, then that of the end, then zeros.

        Args:
            ids: `[B, T]`, without `<s>` or `</s>`. Past a row's length it may hold anything.
            lengths: `[B]`; T for every row by default.
            bos: Whether each row starts a sentence.
        """
        ids = _integers("ids", ids, 2, self.device)
        size, width = ids.shape
        lengths = ids.new_full((size,), width) if lengths is None else lengths
        lengths = _integers("lengths", lengths, 1, ids.device).long()
        if lengths.shape != (size,) or bool(((lengths < 0) | (lengths > width)).any()):
            raise ValueError(f"lengths must be {size} values from 0 to {width}, to fit the ids")
        sentences = Packed.from_padded(ids, lengths)
        self.vocabulary.check_ids(sentences.ids)
        sentences = replace(sentences, ids=sentences.ids.int())
        return sentences.pad_events(self.event_log_probs(sentences, bos), width + 1)

    def forward(self, ids: Tensor, lengths: Tensor | None = None, bos: bool = True) -> Tensor:
        """The same as `log_probs`."""
        return self.log_probs(ids, lengths, bos)

    # Whole sentences, as text. These use no gradients and no dropout.

    @inference
    def score(self, sentences: Sentences, bos: bool = True, eos: bool = True) -> Tensor:
        """`[B]`, float64: each sentence's log-probability.

        Args:
            sentences: Strings or token lists. A bare string is one sentence.
            bos: Whether each starts a sentence.
            eos: Whether to add the log-probability that it ends there.
        """
        packed = self.vocabulary.encode(sentences).to(self.device)
        values = self._score_events(packed, bos)
        if not eos:
            values = values.index_fill(0, packed.event_offsets[1:] - 1, 0)
        return packed.sum_events(values)

    @inference
    def score_tokens(
        self, sentences: Sentences, bos: bool = True, eos: bool = True
    ) -> list[TokenScores]:
        """`score`, token by token."""
        if not isinstance(sentences, Corpus):
            sentences = Corpus.from_sentences(sentences, self.vocabulary.tokenizer)
        packed = self.vocabulary.encode(sentences).to(self.device)
        log_probs, orders = self._score_events(packed, bos).cpu(), self.event_orders(packed, bos)
        orders = None if orders is None else orders.cpu()
        unknown = packed.events(self.vocabulary.eos_id).cpu() == self.vocabulary.unk_id
        words, spelled = (
            (self.vocabulary.words, packed)
            if sentences.holds_ids
            else (sentences.words, sentences.packed)
        )
        tokens = list(map([*words, EOS].__getitem__, spelled.events(-1).tolist()))
        spans = [slice(a, b - (not eos)) for a, b in pairwise(packed.event_offsets.tolist())]
        return [
            TokenScores(tokens[s], log_probs[s], unknown[s], None if orders is None else orders[s])
            for s in spans
        ]

    @inference
    def state_after(self, prompts: Sentences, bos: bool = True) -> State:
        """One hypothesis for each prompt."""
        packed = self.vocabulary.encode(prompts).to(self.device)
        if self.context_length is not None:
            packed = packed.tails(self.context_length)
        return self.read_on(self.start(len(packed), bos), packed)

    def read_on(self, state: State, packed: Packed) -> State:
        """The state after each of B hypotheses has read its own run of valid ids on this device."""
        # Longest first, so that the rows still being read are always the first ones.
        lengths, order = packed.lengths.sort(descending=True, stable=True)
        starts, state = packed.offsets[order, None], self.reorder(state, order)
        distinct, counts = lengths.flip(0).unique_consecutive(return_counts=True)
        done, rows, finished = 0, len(packed), []
        for length, count in zip(distinct.tolist(), counts.tolist(), strict=True):
            while done < length:
                end = min(length, done + max(1, _PROMPT_TOKENS // rows))
                places = starts[:rows] + torch.arange(done, end, device=starts.device)
                state, done = self.steps(state, packed.ids[places].long()), end
            rows -= count
            finished.append(tuple(part[rows:].clone() for part in state))
            state = tuple(part[:rows] for part in state)
        if not finished:
            return state
        places = order.argsort()
        return tuple(
            torch.cat(_padded(parts))[places] for parts in zip(*finished[::-1], strict=True)
        )

    @inference
    def next_log_probs(self, prompts: Sentences, bos: bool = True) -> Tensor:
        """`[B, V]`: log P(next word | prompt)."""
        return self.predict(self.state_after(prompts, bos))

    def _states(self, sentences: Packed, bos: bool) -> Iterator[State]:
        """The state before the first token and after each. A finished row stands still."""
        state = self.start(len(sentences), bos)
        yield state
        for ids in sentences.padded(-1).T:
            state = self.advance(state, ids, ids >= 0)
            yield state

    def _score_events(self, sentences: Packed, bos: bool) -> Tensor:
        if sentences.event_count <= _PIECE_EVENTS:
            return self.event_log_probs(sentences, bos)
        return torch.cat([self.event_log_probs(p, bos) for p in sentences.pieces(_PIECE_EVENTS)])


def rows_where(mask: Tensor, new: Tensor, old: Tensor) -> Tensor:
    """The rows of `new` that `mask[B]` marks, and the other rows of `old`."""
    new, old = _padded([new, old])
    return new.where(mask.view(-1, *[1] * (new.ndim - 1)), old)


def _padded(parts: Sequence[Tensor]) -> list[Tensor]:
    """Parts of states, with zeros added until they differ in their first dimension only."""
    widest = [max(sizes) for sizes in zip(*(part.shape[1:] for part in parts), strict=True)]
    padded = []
    for part in parts:
        lacking = [(0, most - size) for most, size in zip(widest, part.shape[1:], strict=True)]
        amounts = list(chain.from_iterable(reversed(lacking)))
        padded.append(F.pad(part, amounts) if any(amounts) else part)
    return padded


def _integers(name: str, values: Tensor | Sequence[int], ndim: int, device: torch.device) -> Tensor:
    tensor = torch.as_tensor(values, device=device)
    inexact = tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool
    if tensor.ndim != ndim or (inexact and tensor.numel()):
        raise ValueError(
            f"{name} must be integers in {ndim} dimension{'s' * (ndim > 1)}, "
            f"not {tensor.dtype} of shape {list(tensor.shape)}"
        )
    return tensor if tensor.dtype == torch.int32 else tensor.long()
