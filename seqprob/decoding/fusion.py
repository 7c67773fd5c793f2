"""Shallow fusion of a model into Hugging Face's `generate`."""

import math
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from seqprob.contracts.language_model import LanguageModel, State, inference
from seqprob.data import BOS, EOS, UNK
from seqprob.decoding.stepping import check_model
from seqprob.decoding.tokens import token_text
from seqprob.ops.segments import split_list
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
        self._boundaries = torch.tensor(given + [i for i in own if i < self._shared]).long()
        self._last: tuple[Tensor, State] | None = None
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
        return fused.where(fused.amax(1, keepdim=True) > -math.inf, scores)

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
        model, ids = self.model, input_ids.to(self.model.device)
        if model.context_length is not None:
            ids = ids[:, -model.context_length - 1 :]
        self._boundaries = self._boundaries.to(ids.device)
        ids = ids.where(ids < self._shared, model.vocabulary.unk_id).masked_fill(
            torch.isin(ids, self._boundaries), -1
        )
        addresses = [tensor.data_ptr() for tensor in chain(model.buffers(), model.parameters())]
        if addresses != self._addresses:  # the model has moved or been refitted
            self._last, self._addresses = None, addresses
        state = self._stepped(ids) if ids.shape[1] else None
        if state is None:
            after_last_boundary = (ids < 0).flip(1).cumsum(1).flip(1) == 0
            offsets = F.pad(after_last_boundary.sum(1).cumsum(0), (1, 0))
            state = model.state_after(split_list(ids[after_last_boundary].tolist(), offsets))
        self._last = ids, state
        return state

    def _stepped(self, ids: Tensor) -> State | None:
        if self._last is None:
            return None
        (before, state), known = self._last, ids[:, :-1]
        if before.shape[1] > known.shape[1] == self.model.context_length:
            before = before[:, 1:]
        if before.shape[1] != known.shape[1]:
            return None
        matched, parents = (known[:, None] == before).all(2).max(1)
        if not (matched & (ids[:, -1] >= 0)).all():
            return None
        return self.model.advance(self.model.reorder(state, parents), ids[:, -1])


@inference
def _next_log_probs(model: LanguageModel, processor: FusionProcessor, input_ids: Tensor) -> Tensor:
    return model.predict(processor._state(input_ids))
