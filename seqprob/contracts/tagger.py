"""The contract that every tagger fulfils."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from seqprob.contracts.inference import inference
from seqprob.data import (
    Corpus,
    CorpusSource,
    Sentences,
    Tokenizer,
    Vocabulary,
    corpus_blocks,
)
from seqprob.data.clitics import split_clitics
from seqprob.data.encoding import encode_lines, encode_sentences
from seqprob.data.sources import TagRequest
from seqprob.data.tag_counts import TagCounts
from seqprob.ops.lattice import Candidates
from seqprob.ops.segments import best_first_by_group, offsets_of, split_list
from seqprob.runtime.checks import check_integer, check_number

MAX_NBEST = 10_000


class ScoredTags(NamedTuple):
    tags: list[str]
    log_prob: float
    """log P(tags | sentence)."""


class Tagger(nn.Module, ABC):
    """A distribution over the tags of a sentence's words.

    A subclass gives the attributes, `best_tags`, `ranked_tags` and `tag_marginals`, which work on
    a `Corpus` of B sentences and N tokens, with tags as indices into `tag_names`.

    Attributes:
        vocabulary: The words that it knows.
        tag_names: The tags that it can give.
        tag_counts: Those of its training text, by vocabulary id.
        tag_place: Where its training file had the tags, if it had a file.
        tag_map: What the training tags were mapped by, if anything.
    """

    vocabulary: Vocabulary
    tag_names: tuple[str, ...]
    tag_counts: TagCounts
    tag_place: str | int | None = None
    tag_map: dict[str, str] | None = None

    @abstractmethod
    def best_tags(self, corpus: Corpus) -> Tensor:
        """`[N]`, int32: each sentence's likeliest sequence of tags."""

    @abstractmethod
    def ranked_tags(self, corpus: Corpus, k: int) -> tuple[Tensor, Tensor]:
        """The k likeliest sequences `[k, N]` and their log-probabilities `[B, k]`.

        Where there are fewer, the rest have the log-probability `-inf`.
        """

    @abstractmethod
    def tag_marginals(self, corpus: Corpus) -> Candidates:
        """For each token, its possible tags, scored by P(tag | sentence)."""

    @inference
    def tag(self, sentences: Sentences) -> list[list[str]]:
        """The likeliest tags of each sentence. A bare string is one sentence."""
        corpus = self._corpus(sentences)
        return split_list(self._names(self.best_tags(corpus)), corpus.offsets)

    @inference
    def tag_corpus(self, sentences: Sentences) -> Corpus:
        """The sentences with their likeliest tags, to iterate as `(word, tag)` or to write."""
        corpus = self._corpus(sentences)
        return corpus.with_tags(self.best_tags(corpus).cpu(), self.tag_names)

    @inference
    def nbest(self, sentences: Sentences, n: int = 5) -> list[list[ScoredTags]]:
        """For each sentence, up to n sequences of tags, the likeliest first."""
        check_integer("n", n, 1, MAX_NBEST)
        corpus = self._corpus(sentences)
        tags, log_probs = self.ranked_tags(corpus, n)
        ranks = [split_list(names, corpus.offsets) for names in self._names(tags)]
        return [
            [ScoredTags(ranks[r][i], score) for r, score in enumerate(scores) if score > -np.inf]
            for i, scores in enumerate(log_probs.tolist())
        ]

    @inference
    def confidences(self, sentences: Sentences) -> list[list[float]]:
        """P(tag | sentence) for each of the tags that `tag` gives."""
        corpus = self._corpus(sentences)
        marginals, best = self.tag_marginals(corpus), self.best_tags(corpus)
        chosen = marginals.states == best[marginals.owners()]
        return split_list(marginals.scores[chosen].clamp(max=1).tolist(), corpus.offsets)

    @inference
    def alternatives(
        self, sentences: Sentences, threshold: float = 0.1
    ) -> list[list[dict[str, float]]]:
        """For each word, P(tag | sentence) of its likeliest tag and then of its close rivals.

        Args:
            sentences: As for `tag`.
            threshold: The least probability of a rival, as a fraction of the likeliest tag's.
        """
        check_number("threshold", threshold, 0, 1, closed=True)
        corpus = self._corpus(sentences)
        marginals = self.tag_marginals(corpus)
        tokens, scores = marginals.owners(), marginals.scores.clamp(max=1)
        order = best_first_by_group(scores, tokens)
        kept = scores[order] > threshold * scores[order[marginals.first[tokens]]]
        order = order[kept]
        pairs = list(zip(self._names(marginals.states[order]), scores[order].tolist(), strict=True))
        return split_list(
            list(map(dict, split_list(pairs, offsets_of(kept)[marginals.first]))), corpus.offsets
        )

    def cut_prose(self, text: str) -> Corpus:
        """Raw text as sentences to tag, with clitics cut off where the training text does so."""
        from seqprob.data.prose import cut_sentences, whole_sentences

        lines = "".join(map(cut_sentences, whole_sentences([text])))
        corpus = encode_lines(lines, Tokenizer("prose"), keep_markers=True).without_blanks()
        return split_clitics(corpus, lambda word: sum(self.tags_of(word).values()))

    def tags_of(self, word: str) -> dict[str, int]:
        """How often the training text gave a word each tag, the commonest first."""
        first, tags, counts = self.tag_counts
        id_ = self.vocabulary[word]
        own = slice(*first[id_ : id_ + 2].tolist()) if word in self.vocabulary else slice(0)
        return dict(zip(self._names(tags[own]), counts[own].tolist(), strict=True))

    def word_ids(self, corpus: Corpus) -> Tensor:
        """The vocabulary's ids for `corpus.words`, on the tagger's device."""
        return self.vocabulary.word_ids(corpus).to(self.tag_counts.first.device)

    def gold_blocks(
        self, source: CorpusSource, tags: str | int = "auto", encoding: str = "utf-8"
    ) -> Iterator[Corpus]:
        """Tagged text in pieces, with its tags found and mapped as the training text's were."""
        request = TagRequest(tags, self.tag_place)
        return map(
            self.as_gold, corpus_blocks(source, self.vocabulary.tokenizer, encoding, request)
        )

    def as_gold(self, corpus: Corpus) -> Corpus:
        """A tagged corpus, with its tags mapped as the training text's were."""
        corpus.packed.require_tags()
        if self.tag_map is None or corpus.tag_map is not None:
            return corpus
        return corpus.map_tags({name: name for name in corpus.packed.tag_names} | self.tag_map)

    def _corpus(self, sentences: Sentences) -> Corpus:
        tokenizer = self.vocabulary.tokenizer
        if isinstance(sentences, Corpus):
            return sentences
        return encode_sentences(sentences, tokenizer, keep_markers=True)

    def _names(self, tags: Tensor) -> list[Any]:
        return np.array(self.tag_names, object).take(tags.numpy(force=True)).tolist()
