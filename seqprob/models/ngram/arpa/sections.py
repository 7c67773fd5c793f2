"""The n-gram lines of an ARPA file, parsed a block at a time on all threads."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor

from seqprob.data.spans import SpanIndex, Spans
from seqprob.models.ngram.arpa.header import Header
from seqprob.models.ngram.arpa.numbers import parse_logs
from seqprob.runtime.progress import progress
from seqprob.runtime.threads import parallel_stream

_ROUNDING = 0.01  # some tools write the log of 1 as a little above 0


class _Lines(NamedTuple):
    """A run of lines within one section."""

    order: int
    first_number: int
    fields: Spans
    offsets: np.ndarray


class Entries(NamedTuple):
    """The N n-grams of a run of lines."""

    words: np.ndarray
    """`[order, N]`: each word's place among the unigrams."""
    log_probs: np.ndarray
    backoffs: np.ndarray
    first_number: int
    filled: np.ndarray
    """Which lines of the run are not blank."""

    def line_number(self, entry: int) -> int:
        return self.first_number + int(np.flatnonzero(self.filled)[entry])


class SectionParser:
    """Reads what follows the header.

    Attributes:
        words: The unigrams, in the file's order.
        entries: For each order, its runs.
    """

    def __init__(self, header: Header, blocks: Iterable[str], name: str) -> None:
        self._header, self._name = header, name
        self.entries: list[list[Entries]] = [[] for _ in header.counts]
        runs = self._runs(chain([header.rest], blocks))
        unigrams, following = [], []
        for run in runs:
            if run.order > 1:
                following.append(run)
                break
            unigrams.append(run)
        self.words = [word for run in unigrams for word in self._fields(run)[1].strings()]
        self._index = SpanIndex(Spans.cut("\n".join([*self.words, ""]).encode())[0])
        self.words = self._index.distinct.strings()
        with progress("Reading", sum(header.counts)) as advance:
            for entries in parallel_stream(self._parse, chain(unigrams, following, runs)):
                self.entries[len(entries.words) - 1].append(entries)
                advance(len(entries.log_probs))

    def take_words(self, order: int) -> Tensor:
        """`[order, N]`: all of an order's words, which the entries then no longer hold."""
        runs, none = self.entries[order - 1], np.empty((order, 0), np.int32)
        words = np.concatenate([none, *(run.words for run in runs)], axis=1)
        runs[:] = [run._replace(words=none) for run in runs]
        return torch.from_numpy(words)

    def fail(self, number: int, problem: str) -> NoReturn:
        raise ValueError(f"{self._name}, line {number}: {problem}")

    def fail_at(self, order: int, entry: int, problem: str) -> NoReturn:
        """Fail at the line of an order's n-th entry."""
        for run in self.entries[order - 1]:
            if entry < len(run.log_probs):
                break
            entry -= len(run.log_probs)
        self.fail(run.line_number(entry), problem)

    def check_counts(self) -> None:
        for order, (runs, count) in enumerate(zip(self.entries, self._header.counts, strict=True)):
            if (found := sum(len(run.log_probs) for run in runs)) != count:
                self.fail(
                    runs[-1].first_number + len(runs[-1].filled) if runs else self._header.lines,
                    f"the header promises {count:,} {order + 1}-grams, but {found:,} are listed",
                )

    def _runs(self, blocks: Iterable[str]) -> Iterator[_Lines]:
        order, number, counts = 0, self._header.lines + 1, self._header.counts
        for fields, offsets, titles in parallel_stream(_cut_block, blocks):
            for title, end in pairwise([-1, *titles, len(offsets) - 1]):
                if title >= 0:
                    text = " ".join(fields.take(np.arange(*offsets[title : title + 2])).strings())
                    # Some tools leave out the sections that are empty.
                    if text == "\\end\\" and not any(counts[order:]):
                        return
                    order += 1
                    expected = f"\\{order}-grams:" if order <= len(counts) else "\\end\\"
                    if text != expected:
                        self.fail(number + title, f"expected {expected}")
                if order:
                    yield _Lines(order, number + title + 1, fields, offsets[title + 1 : end + 1])
            number += len(offsets) - 1
        self.fail(number - 1, "the file ends before \\end\\; it may have been cut short")

    def _fields(self, run: _Lines) -> tuple[np.ndarray, Spans, np.ndarray]:
        """Each line's number of fields, the words by column, and where filled lines start."""
        sizes = np.diff(run.offsets)
        wrong = (sizes > 0) & (sizes != run.order + 1) & (sizes != run.order + 2)
        if wrong.any():
            self.fail(
                run.first_number + int(wrong.argmax()),
                f"expected a log-probability, {run.order} word{'s' * (run.order > 1)} "
                "and perhaps a back-off weight",
            )
        starts = run.offsets[:-1][sizes > 0]
        return (
            sizes,
            run.fields.take((starts + np.arange(1, run.order + 1)[:, None]).ravel()),
            starts,
        )

    def _parse(self, run: _Lines) -> Entries:
        sizes, words, starts = self._fields(run)
        entries = Entries(
            self._index.find(words).reshape(run.order, len(starts)),
            parse_logs(run.fields.take(starts)),
            np.zeros(len(starts), np.float32),
            run.first_number,
            sizes > 0,
        )
        weighted = np.flatnonzero(sizes[entries.filled] == run.order + 2)
        entries.backoffs[weighted] = parse_logs(run.fields.take(starts[weighted] + run.order + 1))
        for wrong, column, problem in (
            (~(entries.log_probs <= _ROUNDING), 0, "is not a log-probability"),
            (np.isnan(entries.backoffs), run.order + 1, "is not a back-off weight"),
            *((ids < 0, k, "is not among the unigrams") for k, ids in enumerate(entries.words, 1)),
        ):
            if wrong.any():
                entry = int(wrong.argmax())
                field = run.fields.take(starts[entry : entry + 1] + column).strings()[0]
                self.fail(entries.line_number(entry), f"{field[:80]!r} {problem}")
        entries.log_probs.clip(max=0, out=entries.log_probs)
        return entries


def _cut_block(block: str) -> tuple[Spans, np.ndarray, list[int]]:
    """The fields, each line's offset among them, and the lines that start with a backslash."""
    fields, offsets = Spans.cut(block.encode())
    filled = np.flatnonzero(np.diff(offsets))
    titles = filled[fields.text[fields.bounds[offsets[filled], 0]] == ord("\\")]
    return fields, offsets, titles.tolist()
