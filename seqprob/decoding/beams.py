"""Searching for the likeliest continuations."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, overload

import torch
from torch import Tensor
from torch.nn import functional as F

from seqprob.contracts.inference import inference
from seqprob.contracts.language_model import LanguageModel, State
from seqprob.data import Packed
from seqprob.decoding.stepping import (
    check_model,
    end_log_probs,
    length_limit,
    likeliest,
    rows_at_once,
)
from seqprob.decoding.tokens import as_texts, token_text
from seqprob.runtime.checks import check_integer, check_number
from seqprob.runtime.threads import even_ranges

Expand = Callable[[State, Tensor, Tensor], tuple[Tensor, Tensor]]
"""From H hypotheses, their groups `[H]` and their tokens `[H, t]`, the log-probabilities and ids
`[H, k]` of the tokens that may follow. `</s>` finishes a hypothesis."""


class Continuation(NamedTuple):
    text: str
    """The whole sentence, with the prompt."""
    log_prob: float
    """log P(the added tokens and the end | prompt), without the length bonus."""


@overload
def beam_search(  # type: ignore[overload-overlap]
    model: LanguageModel,
    count: int = ...,
    prompt: str = ...,
    *,
    beam: int = ...,
    max_length: int | None = ...,
    length_bonus: float = ...,
) -> list[Continuation]: ...
@overload
def beam_search(
    model: LanguageModel,
    count: int,
    prompt: Sequence[str],
    *,
    beam: int = ...,
    max_length: int | None = ...,
    length_bonus: float = ...,
) -> list[list[Continuation]]: ...
def beam_search(
    model: LanguageModel,
    count: int = 1,
    prompt: str | Sequence[str] = "",
    *,
    beam: int = 16,
    max_length: int | None = None,
    length_bonus: float = 0.0,
) -> list[Continuation] | list[list[Continuation]]:
    """The likeliest sentences that begin with a prompt, best first. They never hold `<unk>`.

    Args:
        model: Any language model.
        count: How many sentences to find. Impossible ones are left out.
        prompt: Their first words. Several prompts give a list for each.
        beam: How many hypotheses are kept at each step; it is raised to `count`.
        max_length: The most tokens to add, as in `generate`. Hypotheses are ended there.
        length_bonus: Nats added for each token, since the likeliest sentences are the short ones.
    """
    check_model(model)
    check_integer("count", count, 1)
    check_integer("beam", beam, 1)
    check_number("length_bonus", length_bonus, -math.inf)
    prompts, limit = as_texts("prompt", prompt), length_limit(model, max_length)
    found = _sentences(model, prompts, count, max(beam, count), limit, length_bonus)
    return found[0] if isinstance(prompt, str) else found


@inference
def _sentences(
    model: LanguageModel, prompts: list[str], count: int, beam: int, limit: int, bonus: float
) -> list[list[Continuation]]:
    def expand(state: State, groups: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        if tokens.shape[1] < limit:
            # One more than the beam, for the bonus may lift a token over the end.
            return likeliest(model, state, beam + 1, [model.vocabulary.unk_id])
        endings = torch.full_like(groups, model.vocabulary.eos_id)
        return end_log_probs(model, state)[:, None], endings[:, None]

    text, results = token_text(model.vocabulary), []
    for begin, end in even_ranges(len(prompts), max(1, rows_at_once(model) // beam)):
        state = model.state_after(text.prompt_ids(prompts[begin:end]))
        found = search(model, state, expand, count, beam, limit, bonus)
        for prompt, (tokens, scores) in zip(prompts[begin:end], found, strict=True):
            log_probs = (scores - bonus * tokens.lengths.double()).tolist()
            results.append(list(map(Continuation, text.join(prompt, tokens), log_probs)))
    return results


def search(
    model: LanguageModel,
    state: State,
    expand: Expand,
    count: int,
    beam: int,
    limit: int,
    bonus: float = 0.0,
) -> list[tuple[Packed, Tensor]]:
    """For each of G hypotheses, at most `count` finished continuations and their scores.

    They have at most `limit` tokens. A group stops once no live hypothesis could enter its list.
    """
    size, device, eos = len(state[0]), state[0].device, model.vocabulary.eos_id
    groups = torch.arange(size, device=device)
    ranks, tokens = torch.zeros_like(groups), groups.new_empty(size, 0)
    scores = torch.zeros(size, dtype=torch.float64, device=device)
    best, best_tokens = scores.new_full((size, count), -math.inf), tokens.new_empty(size, count, 0)
    for length in range(limit + 1):
        log_probs, ids = expand(state, groups, tokens)
        width, choices = int(ranks.max()) + 1, ids.shape[1]
        table = scores.new_full((size, width, choices), -math.inf)
        table[groups, ranks] = scores[:, None] + log_probs + bonus * (ids != eos).double()
        scores, places = table.flatten(1).topk(min(beam, width * choices))  # [G, beam]
        slots = groups.new_zeros(size, width).index_put_(
            (groups, ranks), torch.arange(len(groups), device=device)
        )
        parents = slots.gather(1, places // choices)
        ids, tokens = ids[parents, places % choices], tokens[parents]

        best, kept = torch.cat([best, scores.masked_fill(ids != eos, -math.inf)], 1).topk(count)
        best_tokens = F.pad(best_tokens, (0, length - best_tokens.shape[2]), value=-1)
        best_tokens = torch.cat([best_tokens, tokens], 1).take_along_dim(kept[..., None], 1)

        hopeful = scores + max(bonus, 0) * (limit - length - 1) > best[:, -1:]
        groups, ranks = live = ((ids != eos) & hopeful).nonzero(as_tuple=True)
        if not len(groups) or length == limit:
            break
        scores, tokens = scores[live], torch.cat([tokens[live], ids[live][:, None]], 1)
        state = model.advance(model.reorder(state, parents[live]), ids[live])
    return [
        (Packed.from_padded(rows[real], (rows[real] >= 0).sum(1)), own[real])
        for rows, own, real in zip(
            best_tokens.cpu(), best.cpu(), best.cpu() > -math.inf, strict=True
        )
    ]
