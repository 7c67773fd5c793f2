"""Shallow fusion of a model into Hugging Face's `generate`."""

import math
from itertools import chain, takewhile
from typing import Any

import torch
from torch import Tensor

from seqprob.contracts.inference import inference
from seqprob.contracts.language_model import LanguageModel, State
from seqprob.data import BOS, EOS, UNK
from seqprob.decoding.stepping import check_model
from seqprob.decoding.tokens import token_text
from seqprob.runtime.checks import check_integer, check_number

try:
    from transformers import LogitsProcessor
except ImportError:
    raise ValueError("fusion needs the package `transformers`") from None

_MOST_SPARE_IDS = 2048  # networks round their vocabularies up


class FusionProcessor(LogitsProcessor):
    """Adds `weight` x log P(token | the tokens before it) to the network's scores.

    Give it to `generate(logits_processor=[...])`. It serves greedy search, sampling and beam
    search, and any number of calls. The model's context starts afresh after padding, the
    end-of-text token and the tokenizer's other control tokens, so prompts may be left-padded.

    Args:
        model: A model over the network's ids, as from `NGramLM(vocabulary=tokenizer)`.
        weight: Of the model's log-probabilities.
        pad_token_id: The padding, if it is no special token of the model's own tokenizer.
        eos_token_id: The network's token for `</s>`, if the model was fitted on bare ids.
    """

    def __init__(
        self,
        model: LanguageModel,
        weight: float = 0.3,
        *,
        pad_token_id: int | None = None,
        eos_token_id: int | None = None,
    ) -> None:
        check_model(model)
        check_number("weight", weight, 0, closed=True)
        self.model, self.weight, self.eos_token_id = model, weight, eos_token_id
        vocabulary, text = model.vocabulary, token_text(model.vocabulary)
        self._bare_ids = vocabulary.words[0] == "0" and vocabulary.words[-3:] == [UNK, BOS, EOS]
        # Past this come the special tokens that the vocabulary added, unknown to the network.
        self._shared = len(vocabulary) - 3 * self._bare_ids
        if text.kind == "subwords":
            self._shared = text.tokenizer_size
        given = [id_ for id_ in (pad_token_id, eos_token_id) if id_ is not None]
        for id_ in given:
            check_integer("a token's id", id_, 0)
        own = [id_ for id_ in text.marker_ids if id_ != vocabulary.unk_id]
        self._boundaries = {*given, *(id_ for id_ in own if id_ < self._shared)}
        self._last: State = ()
        self._rows: dict[tuple[int, ...], int] = {}  # each context's row in the last state
        self._addresses: list[int] = []

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        self._check_width(scores.shape[1])
        if not self.weight:
            return scores
        log_probs = _next_log_probs(self.model, self, input_ids).to(scores.device)
        vocabulary, shared = self.model.vocabulary, min(self._shared, scores.shape[1])
        fused = scores.to(torch.promote_types(scores.dtype, torch.float32), copy=True)
        fused[:, :shared].add_(log_probs[:, :shared], alpha=self.weight)
        fused[:, shared:].add_(log_probs[:, vocabulary.unk_id, None], alpha=self.weight)
        if (eos := self.eos_token_id) is not None:
            fused[:, eos] = scores[:, eos] + self.weight * log_probs[:, vocabulary.eos_id]
        # Where the two rule out each other's every token, sampling would fail: the network decides.
        stuck = fused.amax(1, keepdim=True) == -math.inf
        return scores.where(stuck, fused) if stuck.any() else fused

    def _check_width(self, width: int) -> None:
        added = 0 if self.model.vocabulary.tokenizer.definition or self._bare_ids else 3
        spare = math.inf if self._bare_ids else 0 if added else _MOST_SPARE_IDS
        if not -added <= width - self._shared <= spare or (self.eos_token_id or 0) >= width:
            raise ValueError(
                f"the network has {width:,} tokens and the model {self._shared:,}; "
                "fit the model with vocabulary=the network's tokenizer"
            )

    def _state(self, input_ids: Tensor) -> State:
        """One step on from the last call where the rows continue its rows, or else afresh."""
        model, length = self.model, self.model.context_length
        addresses = [tensor.data_ptr() for tensor in chain(model.buffers(), model.parameters())]
        if addresses != self._addresses:  # the model has moved or been refitted
            self._rows, self._addresses = {}, addresses
        tails = input_ids if length is None else input_ids[:, -length - 1 :]
        contexts = list(map(self._context, tails.tolist()))
        parents = [self._rows.get(context[:-1]) if context else None for context in contexts]
        if None in parents:
            state = model.state_after(list(map(list, contexts)))
        else:
            indices, ids = torch.tensor([parents, [c[-1] for c in contexts]], device=model.device)
            in_place = parents == list(range(len(self._last[0])))
            state = model.step(self._last if in_place else model.reorder(self._last, indices), ids)
        keys = contexts if length is None else [c[max(len(c) - length, 0) :] for c in contexts]
        self._rows, self._last = {key: row for row, key in enumerate(keys)}, state
        return state

    def _context(self, ids: list[int]) -> tuple[int, ...]:
        """The ids after the last boundary, as the model numbers them."""
        own = list(takewhile(lambda id_: id_ >= 0 and id_ not in self._boundaries, reversed(ids)))
        return tuple(i if i < self._shared else self.model.vocabulary.unk_id for i in own[::-1])


@inference
def _next_log_probs(model: LanguageModel, processor: FusionProcessor, input_ids: Tensor) -> Tensor:
    return model.predict(processor._state(input_ids))
