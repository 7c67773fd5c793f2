"""Moving many hypotheses through a model in batches that fit in memory."""

import math

import torch
from torch import Tensor

from seqprob.contracts import LanguageModel, State
from seqprob.data import Packed
from seqprob.runtime.checks import check_integer

_SPARSE_ROWS = 1 << 14


def rows_at_once(model: LanguageModel, dense: bool = False) -> int:
    """How many hypotheses to hold. `dense` says that the caller asks for whole distributions."""
    if model.sparse and not dense:
        return _SPARSE_ROWS
    numbers, states = (1 << 22, 1 << 8) if model.device.type == "cpu" else (1 << 25, 1 << 11)
    return max(1, min(numbers // len(model.vocabulary), _SPARSE_ROWS if model.sparse else states))


def length_limit(model: LanguageModel, max_length: int | None) -> int:
    if max_length is None:
        return 1000 if model.vocabulary.tokenizer.kind == "characters" else 200
    check_integer("max_length", max_length, 0)
    return max_length


def check_model(model: object) -> None:
    if not isinstance(model, LanguageModel):
        raise ValueError(f"expected a language model, not {type(model).__name__}")


def likeliest(
    model: LanguageModel, state: State, k: int, banned: list[int]
) -> tuple[Tensor, Tensor]:
    """`model.top_k` for any k, with the `banned` ids taken as impossible."""
    log_probs, ids = model.top_k(state, min(k + len(banned), len(model.vocabulary)))
    if not banned:
        return log_probs, ids
    log_probs = log_probs.masked_fill(torch.isin(ids, ids.new_tensor(banned)), -math.inf)
    log_probs, columns = log_probs.sort(descending=True, stable=True)
    return log_probs[:, :k], ids.gather(1, columns[:, :k])


def end_log_probs(model: LanguageModel, state: State) -> Tensor:
    """`[B]`: log P(`</s>` | hypothesis)."""
    rows = torch.arange(len(state[0]), device=state[0].device)
    return model.predict_at(state, rows, torch.full_like(rows, model.vocabulary.eos_id))


def continuation_log_probs(
    model: LanguageModel, state: State, rows: Tensor, tokens: Packed, floor: float = -math.inf
) -> Tensor:
    """`[N]`, float64: the log-probability of N runs of tokens, each after its hypothesis `rows[N]`.

    No token counts for less than `floor`.
    """
    totals = torch.zeros(len(rows), dtype=torch.float64, device=rows.device)
    ids, starts, lengths = tokens.ids.long(), tokens.offsets[:-1], tokens.lengths
    filled = lengths.nonzero()[:, 0]
    totals[filled] += model.predict_at(state, rows[filled], ids[starts[filled]]).clamp(min=floor)
    for runs in (lengths > 1).nonzero()[:, 0].split(rows_at_once(model)):
        own, sources, done = state, rows[runs], 1
        while len(runs):
            places = starts[runs] + done
            own = model.advance(model.reorder(own, sources), ids[places - 1])
            everyone = torch.arange(len(runs), device=runs.device)
            totals[runs] += model.predict_at(own, everyone, ids[places]).clamp(min=floor)
            done += 1
            sources = (lengths[runs] > done).nonzero()[:, 0]
            runs = runs[sources]
    return totals
