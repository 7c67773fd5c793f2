"""The likeliest next words of a model whose tokens are characters or subwords."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from seqprob.contracts import LanguageModel, State
from seqprob.data.corpus import number_distinct
from seqprob.decoding.beams import search
from seqprob.decoding.stepping import rows_at_once
from seqprob.decoding.tokens import TokenText, token_text
from seqprob.runtime.threads import even_ranges

_LONGEST_WORD = 32  # tokens after those of the typed prefix
_NARROWEST_BEAM = 16


class _Pieces:
    """What each token may do in a word, as `[V]` tensors on one device."""

    def __init__(self, text: TokenText, device: torch.device) -> None:
        pieces, self.text = text.pieces, text
        self.lengths = torch.tensor(list(map(len, pieces)), device=device)
        self.opens, self.closes = text.opens.to(device), text.closes.to(device)
        within_a_word = [piece not in ("", "  ") and " " not in piece[1:-1] for piece in pieces]
        self.usable = torch.tensor(within_a_word, device=device)
        self.ends = self.opens.clone()
        self.ends[text.vocabulary.eos_id] = True

    def continuing(self, rest: str) -> Tensor:
        """The tokens that may come next while `rest` of the word's beginning is still to spell."""
        if not rest:
            return self.usable & ~self.opens
        shorter = [self.text.starting_with(rest[:n], whole=True) for n in range(1, len(rest))]
        ids = torch.cat([self.text.starting_with(rest), *shorter]).to(self.usable.device)
        return torch.zeros_like(self.usable).index_fill_(0, ids, True) & self.usable


_pieces_of = lru_cache(maxsize=4)(_Pieces)


def likeliest_words(
    model: LanguageModel,
    contexts: list[str],
    prefixes: list[str],
    k: int,
    past: State | None = None,
) -> list[list[tuple[str, float]]]:
    """For each context, at most k words that start with its prefix, and their log-probabilities.

    A word's probability is that of its tokens and of a space or the end after them, summed over
    the ways to spell it that the beam finds. All the contexts follow the hypothesis `past`, if any.
    """
    beam = max(2 * k, _NARROWEST_BEAM)
    return [
        words[:k]
        for begin, end in even_ranges(len(contexts), max(1, rows_at_once(model, True) // beam))
        for words in _search(model, contexts[begin:end], prefixes[begin:end], beam, past)
    ]


def state_after_words(model: LanguageModel, texts: list[str], past: State | None) -> State:
    """One hypothesis for each text, which starts its sentence or else goes on from `past`."""
    if past is None:
        return model.state_after(texts)
    tokens = token_text(model.vocabulary).encode(texts, first=False).to(model.device)
    return model.read_on(model.reorder(past, tokens.offsets.new_zeros(len(texts))), tokens)


def _beginning(text: TokenText, prefix: str, first: bool) -> str | None:
    """How the pieces of a word with this prefix begin. None if the tokens cannot spell it."""
    pieces = [text.pieces[id_] for id_ in text.encode([prefix or "a"], first).ids.tolist()]
    if not prefix:
        return " " * ((text.kind == "characters" and not first) or pieces[0].startswith(" "))
    return ("".join(pieces).rstrip(" ") or None) if all(pieces) else None


def _search(
    model: LanguageModel, contexts: list[str], prefixes: list[str], beam: int, past: State | None
) -> list[list[tuple[str, float]]]:
    text, eos = token_text(model.vocabulary), model.vocabulary.eos_id
    pieces = _pieces_of(text, model.device)
    keys = [
        (prefix, past is None and not context.strip())
        for context, prefix in zip(contexts, prefixes, strict=True)
    ]
    known = {key: _beginning(text, *key) for key in set(keys)}
    beginnings = [known[key] or "" for key in keys]
    # A word may end once its beginning, and at least one letter, has been spelled.
    needed = torch.tensor([len(b) + (not b.strip()) for b in beginnings], device=model.device)

    def expand(state: State, groups: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        log_probs, spelled = model.predict(state), pieces.lengths[tokens].sum(1)
        rests = [beginnings[g][n:] for g, n in zip(groups.tolist(), spelled.tolist(), strict=True)]
        kinds, distinct = number_distinct(rests)
        allowed = torch.stack(list(map(pieces.continuing, distinct)))[kinds.to(groups.device)]
        closed = pieces.closes[tokens].any(1)
        ending = log_probs[:, pieces.ends].logsumexp(1).masked_fill(closed, 0)
        log_probs = log_probs.masked_fill(~allowed | closed[:, None], -math.inf)
        log_probs[:, eos] = ending.masked_fill(spelled < needed[groups], -math.inf)
        return log_probs.topk(min(beam, log_probs.shape[1]))

    limit = _LONGEST_WORD + max(map(len, beginnings))
    state = state_after_words(model, contexts, past)
    found = search(model, state, expand, beam * 3 // 4, beam, limit)
    results = []
    for key, (tokens, scores) in zip(keys, found, strict=True):
        totals: dict[str, float] = {}
        for word, score in zip(text.join("", tokens), scores.tolist(), strict=True):
            if known[key] is not None and word and "\ufffd" not in word:  # no broken characters
                word = word.strip(" ")
                totals[word] = float(np.logaddexp(totals.get(word, -math.inf), score))
        results.append(sorted(totals.items(), key=lambda item: -item[1]))
    return results
