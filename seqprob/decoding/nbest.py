"""N-best lists and their references, from files or from Python."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from seqprob.data import TextFiles, text_blocks
from seqprob.data.tokenizer import split_fields
from seqprob.ops.segments import offsets_of
from seqprob.runtime.files import PathLike, display_name

NBestSource = PathLike | TextFiles | Mapping[Any, Any] | Iterable[Any]
ReferenceSource = PathLike | TextFiles | Mapping[Any, str] | Iterable[str]


class NBest(NamedTuple):
    """The hypotheses of U utterances, end to end.

    Attributes:
        texts: N hypotheses. Each list has its best acoustic score first, which settles ties.
        scores: `[N]`, float64: their acoustic scores.
        offsets: `[U + 1]`.
        ids: The utterances' names, if they have any.
        alone: One list was given, and not a list of lists.
    """

    texts: list[str]
    scores: Tensor
    offsets: Tensor
    ids: list[Any] | None
    alone: bool

    @classmethod
    def of(cls, source: NBestSource) -> Self:
        if isinstance(source, str | os.PathLike | TextFiles):
            source = read_nbest(source)
        ids = list(source) if isinstance(source, Mapping) else None
        lists: list[Any]
        try:
            lists = list(map(list, source.values() if isinstance(source, Mapping) else source))
            if alone := ids is None and any(isinstance(x, str) for x in chain(*lists[:1])):
                lists = [lists]
            lists = [sorted(pairs, key=lambda pair: -float(pair[1])) for pairs in lists]
            texts = [text for text, _ in chain.from_iterable(lists)]
            scores = [float(score) for _, score in chain.from_iterable(lists)]
        except (TypeError, ValueError, LookupError) as error:
            raise ValueError(
                f"an n-best list holds pairs (text, acoustic score): {error}"
            ) from None
        if not all(lists) or not all(isinstance(text, str) for text in texts):
            raise ValueError("an n-best list holds one or more pairs (text, acoustic score)")
        if not all(score < math.inf for score in scores):
            raise ValueError("an acoustic score is NaN or infinite")
        offsets = offsets_of(torch.tensor(list(map(len, lists)), dtype=torch.int64))
        return cls(texts, torch.tensor(scores, dtype=torch.float64), offsets, ids, alone)

    def shaped(self, results: list[Any]) -> Any:
        """A result for each utterance, in the form in which the lists were given."""
        if self.ids is not None:
            return dict(zip(self.ids, results, strict=True))
        return results[0] if self.alone else results


def _records(source: PathLike | TextFiles) -> Iterator[tuple[str, list[str]]]:
    """The place and the fields of each line that is not blank."""
    files = source if isinstance(source, TextFiles) else TextFiles(source)
    for path in files.files:
        blocks = text_blocks(TextFiles(path, files.encoding, files.column))
        lines = chain.from_iterable(block.split("\n")[:-1] for block in blocks)
        name, empty = display_name(path), True
        for number, fields in enumerate(map(split_fields, lines), 1):
            if fields:
                empty = False
                yield f"{name}, line {number}", fields
        if empty:
            raise ValueError(f"{name} is empty")


def read_nbest(source: PathLike | TextFiles) -> dict[str, list[tuple[str, float]]]:
    """Lines of `ID SCORE WORDS...`, set apart by spaces or tabs, in any order."""
    lists: dict[str, list[tuple[str, float]]] = {}
    for place, (id_, *rest) in _records(source):
        try:
            score = float(rest[0])
        except (IndexError, ValueError):
            score = math.nan
        if not score < math.inf:
            raise ValueError(f"{place}: expected an utterance's id, a score, and then the words")
        lists.setdefault(id_, []).append((" ".join(rest[1:]), score))
    return lists


def read_references(source: PathLike | TextFiles) -> dict[str, str]:
    """Lines of `ID WORDS...`, as in Kaldi's `text` files."""
    references: dict[str, str] = {}
    for place, (id_, *words) in _records(source):
        if id_ in references:
            raise ValueError(f"{place}: a second reference for {id_!r}; lines are ID WORDS...")
        references[id_] = " ".join(words)
    return references


def references_for(source: ReferenceSource, ids: list[Any] | None, count: int) -> list[str]:
    """The reference of each of `count` utterances: by id where both sides have ids."""
    if isinstance(source, str | os.PathLike | TextFiles):
        source = read_references(source)
    if isinstance(source, Mapping) and ids is not None:
        if missing := [id_ for id_ in ids if id_ not in source]:
            raise ValueError(f"the utterance {missing[0]!r} has no reference")
        if len(source) > count:
            extra = min(source.keys() - set(ids), key=str)
            raise ValueError(f"the reference {extra!r} has no hypotheses; give it an empty one")
        source = map(source.__getitem__, ids)
    texts = list(source.values() if isinstance(source, Mapping) else source)
    if len(texts) != count or not all(isinstance(text, str) for text in texts):
        raise ValueError(f"expected {count} references, each a string; there are {len(texts)}")
    return texts
