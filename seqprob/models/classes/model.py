"""The class-based n-gram model."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, cast

import torch
from torch import Tensor

from seqprob.contracts import State
from seqprob.data import Corpus, Packed, TokenizerSource, Vocabulary, VocabularySource
from seqprob.models.base import BaseLM
from seqprob.models.classes import membership
from seqprob.models.classes.export import classes_text
from seqprob.models.classes.files import Layout, read_classes
from seqprob.models.classes.members import SortedMembers
from seqprob.models.classes.membership import RESERVED
from seqprob.models.ngram import FallbackWarning, NGramLM
from seqprob.models.ngram.smoothers import Smoother
from seqprob.models.ngram.smoothers.registry import describe, resolve
from seqprob.models.tables import Tables
from seqprob.runtime import memory
from seqprob.runtime.checks import check_integer
from seqprob.runtime.files import PathLike, atomic_output

TAGS = "tags"
_FEW_CLASSES = 4096
_CANDIDATES_AT_ONCE = 1 << 22


class ClassLM(BaseLM):
    """P(word | history) = P(its class | the history's classes) P(word | its class).

    The model is that of Brown et al. (1992). `<s>`, `</s>` and `<unk>` each have a class, and the
    words seen once that get no other are in that of `<unk>`.

    Args:
        classes: How many classes the exchange algorithm forms of the words seen twice or more;
            or a word-class file; or a mapping from words to classes; or `tags`, for each word's
            commonest tag in the training text; or a tagged `Corpus`, for that in it.
        order: The length of the n-grams of classes.
        smoothing: Their smoother, as for `NGramLM`.
        sweeps: The most passes that the exchange algorithm makes over the words.
        vocabulary: Fixed words and ids; by default, those of the training text.
        tokenizer: How text is cut; by default, as the vocabulary or a given `Corpus` was.

    Attributes:
        transitions: The `NGramLM` whose words are the classes.
    """

    def __init__(
        self,
        classes: int | str | dict[str, Any] = 256,
        order: int = 5,
        smoothing: str | Smoother | dict[str, Any] = "modified_kneser_ney",
        sweeps: int = 8,
        vocabulary: VocabularySource = None,
        tokenizer: TokenizerSource = None,
    ) -> None:
        super().__init__(vocabulary, tokenizer)
        check_integer("sweeps", sweeps, 0)
        self.classes = _as_setting(classes)
        self.order, self.smoothing, self.sweeps = order, resolve(smoothing), sweeps
        self._build()  # NGramLM checks the order

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"smoothing": describe(self.smoothing)}

    @property
    def normalized(self) -> bool:
        return self.transitions.normalized

    @property
    def context_length(self) -> int:
        return self.transitions.context_length

    @property
    def sparse(self) -> bool:
        return len(self.transitions.vocabulary) <= _FEW_CLASSES

    @property
    def word_classes(self) -> Tensor:
        """`[V]`, int32: each word's class, as an id of `transitions.vocabulary`."""
        self.require_fitted()
        return self.members.classes

    def class_of(self, word: str) -> str:
        """The name of a word's class."""
        return self.transitions.vocabulary.words[int(self.word_classes[self.vocabulary[word]])]

    def classes_text(self, layout: Layout = "mkcls") -> str:
        """The classes as the text of a file. See `read_classes` for the layouts."""
        return classes_text(self.vocabulary, self.members, self.transitions, layout)

    def write_classes(self, path: PathLike, layout: Layout = "mkcls") -> None:
        """Write `classes_text` in UTF-8, compressed as the name says."""
        text = self.classes_text(layout)
        with atomic_output(path) as file:
            file.write(text.encode())

    def _build(self) -> None:
        self.members = Tables().to(self.device)
        self.transitions = NGramLM(order=self.order, smoothing=self.smoothing).to(self.device)
        self._sorted: SortedMembers | None = None

    def _find_classes(self, train: Packed, counts: Tensor) -> tuple[Tensor, Vocabulary]:
        """Each word's class `[V]`, and the classes' names."""
        given, vocabulary = self.classes, self.vocabulary
        if isinstance(given, int):
            classes = membership.cluster(train, counts, vocabulary, given, self.sweeps)
            return classes, membership.class_vocabulary(int(classes.max()) + 1)
        if given == TAGS:
            given = membership.commonest_tags(train, vocabulary.words)
            given.pop(vocabulary.words[vocabulary.unk_id], None)  # it is of many tags
        elif isinstance(given, str):
            given = read_classes(given)
        return membership.assign(given, counts, vocabulary)

    def _fit(self, train: Packed, valid: Packed | None) -> None:
        vocabulary = self.vocabulary
        counts = train.event_counts(len(vocabulary), vocabulary.eos_id)
        classes, names = self._find_classes(train, counts)
        log_probs, prior = membership.fit_members(classes, counts, vocabulary, valid)
        self.members.set(classes=classes.int(), log_probs=log_probs, counts=counts)
        self.details = {"class_count": len(names) - len(RESERVED), "member_prior": prior}
        if not isinstance(self.classes, int) and describe(self.smoothing) != "mle":
            train = membership.with_unknown_words(train, counts, vocabulary)
        transitions = NGramLM(order=self.order, smoothing=self.smoothing, vocabulary=names)
        held_out = None if valid is None else self._as_classes(valid)
        with warnings.catch_warnings():
            # Few classes are rare, so the discounts of class unigrams can seldom be estimated.
            warnings.simplefilter("ignore", FallbackWarning)
            self.transitions = transitions.to(self.device).fit(self._as_classes(train), held_out)

    def _check(self) -> None:
        classes, log_probs = self.members.classes, self.members.log_probs
        names = self.transitions.vocabulary
        shapes = {classes.shape, log_probs.shape, self.members.counts.shape}
        if shapes != {(len(self.vocabulary),)}:
            raise ValueError("the tables of classes do not fit the vocabulary")
        if classes.dtype != torch.int32 or log_probs.dtype != torch.float32:
            raise ValueError("the tables of classes have the wrong types")
        names.check_ids(classes)
        reserved = classes[self.vocabulary.special_ids].tolist()
        if reserved != names.special_ids:
            raise ValueError(f"{', '.join(RESERVED)} are not in their own classes")
        shares = torch.bincount(classes, log_probs.double().exp(), len(names))
        shares[names.bos_id] += 1  # `<s>` has no mass
        if not bool(((shares - 1).abs() < 1e-4).all()):
            raise ValueError("the probabilities of a class's words do not sum to 1")

    def start(self, batch_size: int, bos: bool = True) -> State:
        self.require_fitted()
        return self.transitions.start(batch_size, bos)

    def step(self, state: State, ids: Tensor) -> State:
        return self.transitions.step(state, self.word_classes[ids].long())

    def predict(self, state: State) -> Tensor:
        of_classes = self.transitions.predict(state)
        return of_classes.index_select(1, self.word_classes) + self.members.log_probs

    def predict_at(self, state: State, rows: Tensor, ids: Tensor) -> Tensor:
        of_classes = self.transitions.predict_at(state, rows, self.word_classes[ids].long())
        return of_classes + self.members.log_probs[ids]

    def sample_next(self, state: State, generator: torch.Generator | None = None) -> Tensor:
        return self._sorted_members().draw(
            self.transitions.sample_next(state, generator), generator
        )

    def top_k(self, state: State, k: int) -> tuple[Tensor, Tensor]:
        check_integer("k", k, 1, len(self.vocabulary))
        size, results = len(self.vocabulary), []
        for histories in state[0].split(max(1, _CANDIDATES_AT_ONCE // min(k * k, size))):
            if k * k < size:
                of_classes = self.transitions.predict((histories,))
                results.append(self._sorted_members().top_k(of_classes, k))
            else:
                results.append(super().top_k((histories,), k))
        log_probs, ids = map(torch.cat, zip(*results, strict=True))
        return log_probs, ids

    def _sorted_members(self) -> SortedMembers:
        """Made on first use, and anew once the tables have been moved or replaced."""
        classes = self.word_classes
        if self._sorted is None or self._sorted.source is not self.members.log_probs:
            self._sorted = SortedMembers(classes, self.members.log_probs)
        return self._sorted

    def event_log_probs(self, sentences: Packed, bos: bool = True) -> Tensor:
        of_words = memory.gather(self.members.log_probs, sentences.events(self.vocabulary.eos_id))
        return self.transitions.event_log_probs(self._as_classes(sentences), bos) + of_words

    def event_orders(self, sentences: Packed, bos: bool = True) -> Tensor | None:
        return self.transitions.event_orders(self._as_classes(sentences), bos)

    def _as_classes(self, sentences: Packed) -> Packed:
        return replace(sentences, ids=memory.gather(self.word_classes, sentences.ids))


def _as_setting(classes: object) -> int | str | dict[str, Any]:
    """The `classes` argument as JSON data. A file is read by `fit` alone, never on loading."""
    if isinstance(classes, Corpus):
        return membership.commonest_tags(classes.packed, classes.words)
    if isinstance(classes, Mapping):
        for label in classes.values():
            if not isinstance(label, str | Integral):
                raise ValueError(f"classes must give each word one name or number, not {label!r}")
        return {str(word): str(label) for word, label in classes.items()}
    if isinstance(classes, os.PathLike):
        path = os.fspath(classes)
        return os.path.join(os.curdir, path) if path == TAGS else path
    if isinstance(classes, str):
        return classes
    check_integer("classes", classes, 1)
    return int(cast(int, classes))
