"""What the taggers share beyond the contract: fitting, the training counts, and saving."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any, ClassVar, Self

import torch

from seqprob.contracts.tagger import Tagger
from seqprob.data import (
    Corpus,
    CorpusSource,
    Packed,
    Tokenizer,
    TokenizerSource,
    VocabularySource,
    as_corpus,
    encode_training_text,
)
from seqprob.data.sources import TagRequest
from seqprob.data.tag_counts import TagCounts
from seqprob.models.saved import SavedModel
from seqprob.models.tables import Tables
from seqprob.models.taggers.spelling import Speller
from seqprob.runtime import ranks

MAX_TAGS = 4096
"""More tags than this are most likely words or lemmas from the wrong column."""


class BaseTagger(SavedModel, Tagger):  # type: ignore[override]
    """A tagger that is fitted to tagged text, and that saves and loads.

    A subclass keeps each constructor argument in an attribute of the same name, and writes
    `_learn` beside the contract's three methods. `tag_counts` is ready when that is called.

    Args:
        vocabulary: Fixed words and ids; by default, those of the training text.
        tokenizer: How strings are cut and words normalised; by default, on white space, with NFC.
    """

    shares_work: ClassVar[bool] = False
    """Whether `_learn` divides its work among the ranks. Otherwise each rank does all of it."""

    _shaping_details: ClassVar[tuple[str, ...]] = ("tags",)

    def __init__(
        self, vocabulary: VocabularySource = None, tokenizer: TokenizerSource = None
    ) -> None:
        super().__init__(vocabulary, tokenizer)
        self.seen = Tables()
        self._speller: Speller | None = None

    def _detail(self, name: str) -> Any:
        self.require_fitted()
        return self.details[name]

    @property
    def tag_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self._detail("tags"))

    @property
    def tag_place(self) -> str | int | None:  # type: ignore[override]
        return self._detail("tag_place")

    @property
    def tag_map(self) -> dict[str, str] | None:  # type: ignore[override]
        return self._detail("tag_map")

    @property
    def tag_counts(self) -> TagCounts:  # type: ignore[override]
        self.require_fitted()
        return TagCounts(self.seen.first, self.seen.tags, self.seen.counts)

    @property
    def speller(self) -> Speller:
        """What finds the spelling features of words, given the training text's."""
        if self._speller is None:
            self._speller = Speller(self.vocabulary.words, self.tag_counts)
        return self._speller

    def fit(self, train: CorpusSource | Packed, valid: CorpusSource | None = None) -> Self:
        """Learn from `train`, forgetting any earlier fit.

        Args:
            train: A tagged `Corpus`, lists of `(word, tag)`, or a path, which is read with
                `tags="auto"`.
            valid: Held-out tagged text, by which a `CRFTagger` keeps its best epoch.
        """
        if not isinstance(train, Packed):
            train = as_corpus(train, Tokenizer.of(self._tokenizer), tags=TagRequest())
        vocabulary, sentences = encode_training_text(train, self._fixed, self._tokenizer)
        # The commonest first, so that most look-ups in a row of scores share a cache line.
        counts, used = sentences.require_tags().bincount().sort(descending=True, stable=True)
        names = list(map(sentences.tag_names.__getitem__, used[counts > 0].tolist()))
        if len(names) > MAX_TAGS:
            raise ValueError(
                f"the text has {len(names):,} different tags, and the limit is {MAX_TAGS:,}; "
                "is that the right column?"
            )
        source = {name: getattr(train, name, None) for name in ("tag_place", "tag_map")}
        with self._fitting(vocabulary, {"tags": names, **source}):
            sentences = self._in_own_tags(sentences)
            self.seen.set(**TagCounts.of(sentences, len(vocabulary))._asdict())
            self._speller = None
            held_out = None
            if valid is not None:
                held_out = Corpus.concatenate(list(self.gold_blocks(valid)))
                held_out = replace(held_out, packed=self._in_own_tags(held_out.packed))
            with nullcontext() if self.shares_work else ranks.alone():
                self._learn(sentences, held_out)
        return self.eval()

    def _in_own_tags(self, sentences: Packed) -> Packed:
        """The sentences on the CPU, with -1 for any tag that the training text lacks."""
        ids = {name: id_ for id_, name in enumerate(self.tag_names)}
        own = torch.tensor([ids.get(name, -1) for name in sentences.tag_names], dtype=torch.int32)
        sentences = sentences.to(own.device)
        return replace(sentences, tags=own[sentences.require_tags()], tag_names=self.tag_names)

    def _learn(self, train: Packed, valid: Corpus | None) -> None:
        """Estimate the tagger from encoded sentences, which are on the CPU."""

    def _check(self) -> None:
        self._speller = None
        names, tag_map = self.tag_names, self.tag_map or {}
        if set(map(type, [*names, *tag_map, *tag_map.values()])) != {str}:
            raise ValueError("the names of the tags must be strings")
        if len(set(names)) != len(names) or not isinstance(self.tag_place, str | int | None):
            raise ValueError("the description of the tags is malformed")
        self.tag_counts.check(len(self.vocabulary), len(names))
