"""Where the differences between rows come from, word by word."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqprob.data import EOS, Tokenizer, Vocabulary
from seqprob.experiments.alignment import word_costs
from seqprob.experiments.metrics import ACCURACY, Metric
from seqprob.experiments.ranking import event_costs
from seqprob.experiments.rows import Row
from seqprob.experiments.splits import Splits
from seqprob.models.ngram import NGramCounts
from seqprob.ops.segments import with_markers

FEATURED = 6
"""How many rows a plot can tell apart."""

_FREQUENCIES = {"0": 0, "1": 1, "2–9": 2, "10–99": 10, "100–999": 100, "1,000+": 1000}
_LONGEST_NGRAM = 5
_SENTENCES = 7
_READABLE_WORDS = 40


class Breakdown(NamedTuple):
    """The test text's words in groups.

    Attributes:
        axis: What they are grouped by.
        tokens: How many each group has.
        costs: For each row and group: bits per word, or a tagger's share of errors.
    """

    axis: str
    labels: list[str]
    tokens: list[int]
    costs: dict[Row, np.ndarray]


class Disagreement(NamedTuple):
    """A sentence, by its number in the test text, with each row's bits or errors on each word."""

    sentence: int
    words: list[str]
    costs: dict[Row, list[float]]


class Analysis:
    """Views of the ranked rows, given best first. Subwords and characters count for their word."""

    def __init__(self, ranked: Sequence[Row], metric: Metric, splits: Splits) -> None:
        self.ranked, self.metric, self.splits = ranked, metric, splits
        self.tagging = metric is ACCURACY
        packed = splits.test.packed
        self._offsets = packed.offsets if self.tagging else packed.event_offsets

    @cached_property
    def featured(self) -> list[Row]:
        """A few rows to stand for many: the best of each entry, then some of each standing."""
        finite = [row for row in self.ranked if row.value != math.inf]
        leaders = {row.entry.group: row for row in reversed(finite)}.values()
        chosen = set([row for row in finite if row in leaders][:FEATURED])
        rest = [row for row in finite if row not in chosen]
        room = min(FEATURED - len(chosen), len(rest))
        rest = rest[: max(room, len(rest) * 2 // 3)]  # the worst would flatten every plot
        chosen |= {rest[(2 * i + 1) * len(rest) // (2 * room)] for i in range(room)}
        return [row for row in finite if row in chosen]

    @cached_property
    def costs(self) -> dict[Row, Tensor]:
        """`[E]` in bits or errors, for the rows whose tokens line up with the words."""
        found = {}
        for row in self.ranked:
            assert row.measurement is not None
            own = event_costs(row.measurement, self.metric)
            if self.tagging:
                found[row] = own
            elif (nats := word_costs(own, row.measurement.tokens, self.splits.test)) is not None:
                found[row] = nats / math.log(2)
        return found

    @cached_property
    def breakdowns(self) -> dict[str, Breakdown]:
        """By `frequency` and, where there are n-grams to go by, by `ngram` length."""
        splits = self.splits
        own = splits.test.tokenizer or splits.tokenizer
        tokenizer = own if own.definition else replace(own, lowercase=splits.tokenizer.lowercase)
        name, known = ("test", splits.test) if splits.train is None else ("training", splits.train)
        known, test = (replace(text, tokenizer=None) for text in (known, splits.test))
        vocabulary = Vocabulary.fit(known, Tokenizer.of(tokenizer))
        train, words = vocabulary.encode(known), vocabulary.encode(test)

        counts = train.event_counts(len(vocabulary), vocabulary.eos_id)
        counts[vocabulary.unk_id] = 0
        edges = torch.tensor(list(_FREQUENCIES.values()))
        groups = torch.bucketize(counts, edges, right=True)[words.ids] - 1
        if not self.tagging:
            groups = with_markers(groups.int(), words.offsets, None, len(edges))
        axis = f"times that the word is in the {name} text"
        found = {"frequency": self._breakdown(axis, [*_FREQUENCIES, "end"], groups)}

        axis = "words in the longest n-gram that matched"
        if splits.train is not None:
            levels = NGramCounts(train, _LONGEST_NGRAM, vocabulary).event_rows(words)
            events = words.events(vocabulary.eos_id)
            lengths = torch.stack([rows >= 0 for _, rows in levels]).sum(0) * (counts[events] > 0)
            lengths = lengths[events != vocabulary.eos_id] if self.tagging else lengths
        elif (matched := self._matched_by_a_row()) is None:
            return found
        else:
            lengths = matched.clamp(max=_LONGEST_NGRAM)
        labels = ["none", *map(str, range(1, _LONGEST_NGRAM)), f"{_LONGEST_NGRAM}+"]
        return found | {"ngram": self._breakdown(axis, labels, lengths)}

    def _matched_by_a_row(self) -> Tensor | None:
        """The matches of the n-gram model of words that finds the longest."""
        orders = [row.measurement.orders for row in self.ranked if row.measurement]
        usable = [each for each in orders if each is not None and len(each) == self._offsets[-1]]
        return max(usable, key=lambda each: int(each.sum()), default=None)

    def _breakdown(self, axis: str, labels: list[str], groups: Tensor) -> Breakdown:
        sizes = np.bincount(groups.numpy(), minlength=len(labels))
        used = np.flatnonzero(sizes)
        costs = {
            row: np.bincount(groups.numpy(), values.numpy(), len(labels))[used] / sizes[used]
            for row, values in self.costs.items()
        }
        return Breakdown(axis, [labels[i] for i in used], sizes[used].tolist(), costs)

    @cached_property
    def disagreements(self) -> list[Disagreement]:
        """The sentences whose costs differ most, and the best cases for the featured rows."""
        rows = [row for row in self.featured if row in self.costs]
        if len(rows) < 2:
            return []
        offsets = self._offsets.numpy()
        totals = np.stack([np.add.reduceat(self.costs[row].numpy(), offsets[:-1]) for row in rows])
        lengths = np.diff(offsets)
        # Totals would favour long sentences, and means short ones.
        spread = np.ptp(totals, axis=0) / np.sqrt(lengths)
        order = np.lexsort((-spread, lengths > _READABLE_WORDS))
        order = order[spread[order] > 0]
        _, cases = np.unique(totals.argmin(0)[order], return_index=True)
        chosen: dict[str, int] = {}
        for sentence in map(int, (*order[:3], *order[np.sort(cases)], *order[:1000])):
            if len(chosen) < _SENTENCES:
                chosen.setdefault(ascii(self.splits.test[sentence]), sentence)
        return [
            self._disagreement(i, rows) for i in sorted(chosen.values(), key=lambda i: -spread[i])
        ]

    def _disagreement(self, sentence: int, rows: list[Row]) -> Disagreement:
        test = self.splits.test
        ids = test.ids[slice(*test.offsets[sentence : sentence + 2].tolist())].tolist()
        words = [*map(test.words.__getitem__, ids), *[EOS] * (not self.tagging)]
        span = slice(*self._offsets[sentence : sentence + 2].tolist())
        return Disagreement(sentence, words, {row: self.costs[row][span].tolist() for row in rows})
