"""Re-ranking a recogniser's n-best lists with a language model."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from seqprob.contracts import LanguageModel
from seqprob.data import Tokenizer
from seqprob.decoding.nbest import NBest, NBestSource, ReferenceSource, references_for
from seqprob.decoding.stepping import check_model
from seqprob.ops.segments import best_first_by_group, owners, split_list
from seqprob.runtime.checks import check_number

_GRID = 25
_ZOOMS = 3
_HYPOTHESES_AT_ONCE = 1 << 14  # their scores under every bonus stay in the cache
_OCTAVES = 7  # the weights tried reach this far each way from the ratio of the scores' spreads


class Rescored(NamedTuple):
    text: str
    score: float
    """`acoustic` + weight x `log_prob` + bonus x words."""
    acoustic: float
    log_prob: float


@dataclass(frozen=True)
class Tuning:
    """The best settings on a development set, and word error rates there.

    Attributes:
        weight: Of the language model's log-probability.
        bonus: For each word.
        wer: With those two.
        acoustic_wer: With both at 0.
        oracle_wer: With the best hypothesis of every list.
    """

    weight: float
    bonus: float
    wer: float
    acoustic_wer: float
    oracle_wer: float


def rescore(
    model: LanguageModel, nbest: NBestSource, weight: float = 1.0, bonus: float = 0.0
) -> Any:
    """Rank hypotheses by acoustic score + `weight` x log P(text) + `bonus` x words, best first.

    Args:
        model: Any language model.
        nbest: A list of `(text, acoustic score)`, in which higher is better; a list of such lists;
            a mapping from utterance ids to them; or a file with `ID SCORE WORDS...` on each line.
        weight: Of the model's log-probability, in nats.
        bonus: For each word.

    Returns:
        `Rescored` entries, in a list, a list of lists or, for a mapping or a file, a dictionary.
    """
    check_number("weight", weight, 0, closed=True)
    check_number("bonus", bonus, -math.inf)
    lists = NBest.of(nbest)
    acoustic, log_probs, _ = features = _features(model, lists)
    scores = _combined(features, weight, bonus)
    order = best_first_by_group(scores, owners(lists.offsets.diff()))
    columns = (column[order].tolist() for column in (scores, acoustic, log_probs))
    entries = list(map(Rescored, map(lists.texts.__getitem__, order.tolist()), *columns))
    return lists.shaped(split_list(entries, lists.offsets))


def _features(model: LanguageModel, lists: NBest) -> tuple[Tensor, Tensor, Tensor]:
    check_model(model)
    words = torch.tensor(list(map(len, map(str.split, lists.texts))), dtype=torch.float64)
    return lists.scores, model.score(lists.texts).cpu(), words


def _combined(features: Sequence[Tensor], weight: float, bonus: float | Tensor) -> Tensor:
    acoustic, log_probs, words = features
    return (acoustic + weight * log_probs if weight else acoustic) + bonus * words


def word_error_rate(
    references: ReferenceSource, hypotheses: Mapping[str, str] | Iterable[str]
) -> float:
    """Substitutions, deletions and insertions over the references' words.

    Args:
        references: Texts in the hypotheses' order, a mapping from ids, or a file of `ID WORDS...`.
        hypotheses: Texts, or a mapping from ids to them.
    """
    if isinstance(hypotheses, str | os.PathLike):
        raise ValueError("give the hypotheses as a list of texts, or as a mapping from ids")
    ids = list(hypotheses) if isinstance(hypotheses, Mapping) else None
    texts = list(hypotheses.values() if isinstance(hypotheses, Mapping) else hypotheses)
    truths = references_for(references, ids, len(texts))
    return float(_errors(truths, texts).sum()) / _word_count(truths)


def _errors(references: list[str], hypotheses: list[str]) -> Tensor:
    """`[N]`: each pair's edit distance in words, however their accents are composed."""
    from rapidfuzz.distance import Levenshtein

    said, heard = (
        map(str.split, Tokenizer().normalize(texts)) for texts in (references, hypotheses)
    )
    # With a hint, the cost of long texts follows their errors rather than their product.
    errors = map(partial(Levenshtein.distance, score_hint=64), said, heard)
    return torch.tensor(list(errors), dtype=torch.float64)


def _word_count(references: list[str]) -> int:
    if not (count := sum(map(len, map(str.split, references)))):
        raise ValueError("the references hold no words")
    return count


def tune_rescoring(model: LanguageModel, nbest: NBestSource, references: ReferenceSource) -> Tuning:
    """The weight and the bonus with the fewest word errors on a development set.

    A grid is scaled to the scores, whose units then do not matter, and refined where it is best.

    Args:
        model: Any language model.
        nbest: See `rescore`.
        references: See `word_error_rate`.
    """
    lists = NBest.of(nbest)
    truths = references_for(references, lists.ids, len(lists.offsets) - 1)
    words, sizes = _word_count(truths), lists.offsets.diff()
    errors = _errors(list(map(truths.__getitem__, owners(sizes).tolist())), lists.texts)
    # Short lists repeat their last hypothesis, which never wins a tie.
    places = lists.offsets[:-1, None] + torch.arange(int(sizes.max())).minimum(sizes[:, None] - 1)
    features, errors = [column[places] for column in _features(model, lists)], errors[places]
    rows = max(1, _HYPOTHESES_AT_ONCE // places.shape[1])
    pieces = list(zip(*(table.split(rows) for table in (*features, errors)), strict=True))

    def errors_at(weight: float, bonuses: Tensor) -> Tensor:
        totals = torch.zeros_like(bonuses)
        for *own, own_errors in pieces:
            chosen = _combined(own, weight, bonuses[:, None, None]).argmax(2)
            totals += own_errors.gather(1, chosen.T).sum(0)
        return totals

    acoustic, ratio = _spread(features[0]), _spread(features[0]) / _spread(features[1])
    per_word = -float(features[1].nan_to_num(neginf=0).sum() / (features[2] + 1).sum())
    untuned = float(errors_at(0, errors.new_zeros(1)))
    best, steps = (untuned, 0.0, 0.0), torch.linspace(-1, 1, _GRID, dtype=torch.float64)
    octave = share = 0.0
    for zoom in range(_ZOOMS):
        octaves, shares = octave + steps * _OCTAVES / 5**zoom, share + steps * 2 / 5**zoom
        weights = ratio * 2**octaves
        # A bonus mostly makes up for what the weight charges each word, so it grows with that.
        bonuses = (weights[:, None] * per_word + acoustic) * shares
        table = torch.stack(list(map(errors_at, weights.tolist(), bonuses)))
        # Of the points that tie, take the one with the best neighbours.
        around = F.avg_pool2d(table[None], 5, 1, 2, count_include_pad=False)[0]
        row, column = divmod(int(around.masked_fill(table > table.min(), math.inf).argmin()), _GRID)
        octave, share = float(octaves[row]), float(shares[column])
        if table[row, column] < best[0]:
            best = float(table[row, column]), float(weights[row]), float(bonuses[row, column])
    oracle = float(errors.amin(1).sum())
    return Tuning(*best[1:], best[0] / words, untuned / words, oracle / words)


def _spread(scores: Tensor) -> float:
    """How far a score typically is behind the best of its list; 1 if it never is."""
    gaps = scores.amax(1, keepdim=True) - scores
    gaps = gaps[(gaps > 0) & gaps.isfinite()]
    return float(gaps.median()) if len(gaps) else 1.0
