"""The class-based n-gram model."""

import warnings
from dataclasses import replace

import torch
from torch import Tensor

from seqprob.contracts import State
from seqprob.data import Packed, TokenizerSource, VocabularySource
from seqprob.models.base import BaseLM
from seqprob.models.classes.membership import (
    RESERVED,
    class_vocabulary,
    cluster,
    member_log_probs,
    special_ids,
)
from seqprob.models.ngram import FallbackWarning, NGramLM
from seqprob.models.rare_words import novel_counts
from seqprob.models.tables import Tables
from seqprob.runtime import memory
from seqprob.runtime.checks import check_integer


class ClassLM(BaseLM):
    """P(word | history) = P(its class | the history's classes) P(word | its class).

    The model is that of Brown et al. (1992), with classes from the exchange algorithm.

    Args:
        classes: How many classes to form of the words seen twice or more; fewer if there are
            fewer such words. `<s>`, `</s>` and `<unk>` have one more each, and the rarer words
            are in that of `<unk>`.
        order: The length of the n-grams of classes.
        smoothing: The name of their smoother, as for `NGramLM`.
        sweeps: The most passes that the exchange algorithm makes over the words.
        vocabulary: Fixed words and ids; by default, those of the training text.
        tokenizer: How text is cut; by default, as the vocabulary or a given `Corpus` was.

    Attributes:
        transitions: The `NGramLM` whose words are the classes.
    """

    def __init__(
        self,
        classes: int = 256,
        order: int = 5,
        smoothing: str = "modified_kneser_ney",
        sweeps: int = 10,
        vocabulary: VocabularySource = None,
        tokenizer: TokenizerSource = None,
    ) -> None:
        super().__init__(vocabulary, tokenizer)
        check_integer("classes", classes, 1)
        check_integer("sweeps", sweeps, 0)
        if not isinstance(smoothing, str):
            raise ValueError(f"smoothing must be the name of a smoother, not {smoothing!r}")
        self.classes, self.order, self.smoothing, self.sweeps = classes, order, smoothing, sweeps
        self._build()  # NGramLM checks the order and the smoother

    @property
    def normalized(self) -> bool:
        return self.transitions.normalized

    @property
    def context_length(self) -> int:
        return self.transitions.context_length

    @property
    def word_classes(self) -> Tensor:
        """`[V]`, int32: each word's class, as an id of `transitions.vocabulary`."""
        self.require_fitted()
        return self.members.classes

    def _build(self) -> None:
        self.members = Tables().to(self.device)
        self.transitions = NGramLM(order=self.order, smoothing=self.smoothing).to(self.device)

    def _fit(self, train: Packed, valid: Packed | None) -> None:
        vocabulary = self.vocabulary
        counts = train.event_counts(len(vocabulary), vocabulary.eos_id)
        classes = cluster(train, counts, vocabulary, self.classes, self.sweeps)
        log_probs = member_log_probs(classes, counts + novel_counts(counts, vocabulary).double())
        self.members.set(classes=classes.int(), log_probs=log_probs)
        names = class_vocabulary(int(classes.max()) + 1)
        transitions = NGramLM(order=self.order, smoothing=self.smoothing, vocabulary=names)
        held_out = None if valid is None else self._as_classes(valid)
        with warnings.catch_warnings():
            # Few classes are rare, so the discounts of class unigrams can seldom be estimated.
            warnings.simplefilter("ignore", FallbackWarning)
            self.transitions = transitions.to(self.device).fit(self._as_classes(train), held_out)

    def _check(self) -> None:
        classes, log_probs = self.members.classes, self.members.log_probs
        names = self.transitions.vocabulary
        if not classes.shape == log_probs.shape == (len(self.vocabulary),):
            raise ValueError("the tables of classes do not fit the vocabulary")
        if classes.dtype != torch.int32 or log_probs.dtype != torch.float32:
            raise ValueError("the tables of classes have the wrong types")
        names.check_ids(classes)
        reserved = classes[special_ids(self.vocabulary)].tolist()
        if reserved != special_ids(names):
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

    def event_log_probs(self, sentences: Packed, bos: bool = True) -> Tensor:
        of_words = memory.gather(self.members.log_probs, sentences.events(self.vocabulary.eos_id))
        return self.transitions.event_log_probs(self._as_classes(sentences), bos) + of_words

    def event_orders(self, sentences: Packed, bos: bool = True) -> Tensor | None:
        return self.transitions.event_orders(self._as_classes(sentences), bos)

    def _as_classes(self, sentences: Packed) -> Packed:
        return replace(sentences, ids=memory.gather(self.word_classes, sentences.ids))
