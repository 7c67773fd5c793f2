"""Drawing sentences from a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from seqprob.contracts.inference import inference
from seqprob.contracts.language_model import LanguageModel, State
from seqprob.data import Packed
from seqprob.decoding.stepping import check_model, length_limit, likeliest, rows_at_once
from seqprob.decoding.tokens import as_texts, token_text
from seqprob.ops.segments import offsets_of
from seqprob.runtime.checks import check_integer, check_number
from seqprob.runtime.generators import seeded_generator
from seqprob.runtime.threads import even_ranges

_BLOCK = 64


def generate(
    model: LanguageModel,
    count: int = 1,
    prompt: str | Sequence[str] = "",
    *,
    seed: int | None = None,
    max_length: int | None = None,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    unknown: bool = True,
) -> list[str]:
    """Sentences drawn from the model, each beginning with its prompt.

    With the default settings they follow the model's own distribution.

    Args:
        model: Any language model.
        count: How many sentences for each prompt.
        prompt: Their first words. Several prompts give `count` sentences each, in order.
        seed: The same seed and settings give the same sentences on one kind of device. By
            default torch's global generator is used.
        max_length: The most tokens to add to a prompt: by default 200, or 1,000 characters.
        temperature: Divides the log-probabilities. 0 always takes the likeliest token.
        top_k: Draw among this many of the likeliest tokens.
        top_p: Then draw among the fewest tokens that hold this share of the probability
            (Holtzman et al. 2020).
        unknown: Whether `<unk>` may be drawn.
    """
    check_model(model)
    check_integer("count", count, 0)
    generator = seeded_generator(seed, model.device)
    sampler = Sampler(model, generator, temperature, top_k, top_p, unknown)
    return _generate(model, count, as_texts("prompt", prompt), sampler, max_length)


@dataclass(frozen=True)
class Sampler:
    """Draws the next token of each hypothesis. See `generate`."""

    model: LanguageModel
    generator: torch.Generator | None
    temperature: float
    top_k: int | None
    top_p: float | None
    unknown: bool

    def __post_init__(self) -> None:
        check_number("temperature", self.temperature, 0, closed=True)
        if self.top_k is not None:
            check_integer("top_k", self.top_k, 1)
        if self.top_p not in (None, 1):
            check_number("top_p", self.top_p, 0, 1)

    @property
    def dense(self) -> bool:
        """Whether every draw needs the whole distribution."""
        reshaped = self.temperature not in (0, 1) or self.top_p not in (None, 1)
        return self._k > 256 if self._k else reshaped

    @property
    def _k(self) -> int | None:
        return self.top_k if self.temperature else 1

    def __call__(self, state: State) -> Tensor:
        model, vocabulary = self.model, self.model.vocabulary
        if self._k:
            banned = [] if self.unknown else [vocabulary.unk_id]
            return self._draw(*likeliest(model, state, self._k, banned))
        if self.dense:
            return self._draw_from_all(state)
        ids = model.sample_next(state, self.generator)
        if not self.unknown and len(again := (ids == vocabulary.unk_id).nonzero()[:, 0]):
            for rows in again.split(rows_at_once(model, dense=True)):
                ids[rows] = self._draw_from_all(model.reorder(state, rows))
        return ids

    def _draw_from_all(self, state: State) -> Tensor:
        log_probs = self.model.predict(state)
        ids = torch.arange(log_probs.shape[1], device=log_probs.device)
        if not self.unknown:
            log_probs = log_probs.masked_fill(ids == self.model.vocabulary.unk_id, -math.inf)
        return self._draw(log_probs, ids.expand_as(log_probs))

    def _draw(self, log_probs: Tensor, ids: Tensor) -> Tensor:
        """One of `ids[B, k]` for each row, or `</s>` where none is possible."""
        peaks = log_probs.amax(1, keepdim=True).float()
        weights = log_probs - peaks.nan_to_num(neginf=0)
        weights = weights.div_(max(self.temperature, 1e-30)).exp_()
        columns = self._columns(weights)
        if self.top_p not in (None, 1):
            columns = self._within_nucleus(weights, columns)
        drawn = ids.gather(1, columns).where(peaks > -math.inf, self.model.vocabulary.eos_id)
        return drawn[:, 0]

    def _columns(self, weights: Tensor) -> Tensor:
        """`[B, 1]`: a column drawn in proportion to `weights[B, k]`."""
        if (size := weights.shape[1]) > 4 * _BLOCK:  # a running sum is slow, so pick a block first
            whole = size // _BLOCK * _BLOCK
            blocks = weights[:, :whole].unflatten(1, (-1, _BLOCK)).sum(2)
            blocks = torch.cat([blocks, weights[:, whole:].sum(1, keepdim=True)], 1)
            places = self._columns(blocks) * _BLOCK + torch.arange(_BLOCK, device=weights.device)
            inside = weights.gather(1, places.clamp(max=size - 1)) * (places < size)
            return places.gather(1, self._columns(inside))
        sums = weights.cumsum(1, dtype=torch.float32 if weights.is_mps else torch.float64)
        draws = torch.empty_like(sums[:, :1]).uniform_(generator=self.generator)
        return torch.searchsorted(sums, (1 - draws) * sums[:, -1:])

    def _within_nucleus(self, weights: Tensor, columns: Tensor) -> Tensor:
        """Top-p without a sort. A draw is in the nucleus if the tokens ahead of it hold less than
        p. If it is not, the whole nucleus is ahead of it, so the next draw is among those."""
        limits = self.top_p * weights.sum(1)  # type: ignore[operator]
        places = torch.arange(weights.shape[1], dtype=weights.dtype, device=weights.device)
        rows, drawn = torch.arange(len(weights), device=weights.device), columns
        while True:
            own = weights.gather(1, drawn)
            # Of tokens that tie, the earlier is ahead. Comparing into floats is faster on a CPU.
            ahead = torch.ge(places, drawn.float(), out=torch.empty_like(weights))
            ahead = ahead.mul_(own.nextafter(own + 1) - own).add_(own)
            ahead = torch.ge(weights, ahead, out=ahead).mul_(weights)
            masses = ahead.sum(1)
            outside = ((masses >= limits[rows]) & (masses > 0)).nonzero()[:, 0]
            if not len(outside):
                return columns
            rows, weights = rows[outside], ahead[outside]
            columns[rows] = drawn = self._columns(weights)


@inference
def _generate(
    model: LanguageModel, count: int, prompts: list[str], sampler: Sampler, max_length: int | None
) -> list[str]:
    text, limit = token_text(model.vocabulary), length_limit(model, max_length)
    openings, sentences = text.prompt_ids(prompts), []
    for begin, end in even_ranges(count * len(prompts), rows_at_once(model, sampler.dense)):
        first, beyond = begin // count, -(-end // count)
        sources = torch.arange(begin, end) // count - first
        state = model.reorder(model.state_after(openings[first:beyond]), sources)
        drawn = _continue(model, state, sampler, limit)
        groups = torch.arange(end - begin).split(sources.bincount().tolist())
        for prompt, rows in zip(prompts[first:beyond], groups, strict=True):
            sentences += text.join(prompt, drawn.select(rows))
    return sentences


def _continue(model: LanguageModel, state: State, sampler: Sampler, limit: int) -> Packed:
    """The tokens drawn after each hypothesis, on the CPU. A row leaves the batch when it ends."""
    size = len(state[0])
    rows = torch.arange(size, device=state[0].device)
    owners, tokens = [rows[:0]], [rows[:0]]
    for left in reversed(range(limit)):
        ids = sampler(state)
        going = (ids != model.vocabulary.eos_id).nonzero()[:, 0]
        rows, ids = rows[going], ids[going]
        owners.append(rows)
        tokens.append(ids)
        if not (left and len(rows)):
            break
        state = model.advance(
            model.reorder(state, going) if len(going) < len(state[0]) else state, ids
        )
    owner, order = torch.cat(owners).cpu().sort(stable=True)
    return Packed(torch.cat(tokens).cpu()[order], offsets_of(owner.bincount(minlength=size)))
