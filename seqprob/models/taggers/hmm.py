"""The hidden Markov tagger."""

import math
import os
from typing import Any

import torch
from torch import Tensor

from seqprob.data import BOS, EOS, Corpus, Packed, TokenizerSource, VocabularySource
from seqprob.data.tag_counts import TagCounts
from seqprob.data.tagged.tag_maps import read_table
from seqprob.models.tables import Tables
from seqprob.models.taggers.base import BaseTagger
from seqprob.models.taggers.candidates import Chooser
from seqprob.models.taggers.emissions import word_emissions
from seqprob.models.taggers.guesser import Guesser
from seqprob.models.taggers.language_model import LatticeLM, held
from seqprob.models.taggers.spans import has_well_formed_spans, span_constraints, standalone_tags
from seqprob.models.taggers.states import States
from seqprob.models.taggers.transitions import SMOOTHERS, estimate_transitions
from seqprob.ops import lattice
from seqprob.ops.lattice import Candidates, Lattice, Transitions
from seqprob.ops.lattice.structures import check_scores
from seqprob.runtime import memory
from seqprob.runtime.checks import check_integer

_SLIPS = 0.01  # ill-formed spans in the training text that pass as errors of annotation
# An HMM is too sure of itself. With all scores scaled by this, which changes no ranking, a tag's
# probability is close to how often such tags are right.
_CALIBRATION = 0.6


class HMMTagger(BaseTagger, LatticeLM):  # type: ignore[misc, override]
    """An HMM whose states are tags, with a log-linear guesser for rare and unknown words.

    It is also a language model: `score` and `perplexity` sum over all sequences of tags. Spelling
    and the lexicon serve tagging only. It is fitted on the CPU, wherever it then runs. If the
    training tags spell well-formed spans, so do those that it gives.

    Args:
        order: 3 for trigrams of tags, or 2 for bigrams.
        lexicalized: How many of the most frequent words get states of their own.
        smoothing: Of the transitions: pitman_yor, witten_bell, or mle for none.
        lexicon: The only tags that some words may have: a mapping, or a file with a word and its
            tags on each line.
        vocabulary: Fixed words and ids; by default, those of the training text.
        tokenizer: How strings are cut and words normalised; by default, on white space, with NFC.
    """

    def __init__(
        self,
        order: int = 3,
        lexicalized: int = 400,
        smoothing: str = "pitman_yor",
        lexicon: str | os.PathLike[str] | dict[str, list[str]] | None = None,
        vocabulary: VocabularySource = None,
        tokenizer: TokenizerSource = None,
    ) -> None:
        super().__init__(vocabulary, tokenizer)
        check_integer("order", order, 2, 3)
        check_integer("lexicalized", lexicalized, 0, 2000)
        if not isinstance(smoothing, str) or smoothing not in SMOOTHERS:
            raise ValueError(f"smoothing must be one of {', '.join(SMOOTHERS)}, not {smoothing!r}")
        self.order, self.lexicalized, self.smoothing = order, lexicalized, smoothing
        self.lexicon = _read_lexicon(lexicon)
        self.states, self.guesser, self.candidates = Tables(), Tables(), Tables()
        self.spans = Tables()

    def _restore(self, settings: dict[str, Any]) -> None:
        if not isinstance(settings.get("lexicon"), dict | None):  # a model file names no other file
            raise ValueError("the lexicon must be a mapping")
        super()._restore(settings)

    def _build(self) -> None:
        lexicon, ids = self.lexicon or {}, {name: i for i, name in enumerate(self.tag_names)}
        self._allowed: dict[str, list[int]] = {}
        self._chooser: Chooser | None = None
        words = self.vocabulary.tokenizer.normalize(list(lexicon))
        for word, tags in zip(words, lexicon.values(), strict=True):
            if strange := [tag for tag in tags if tag not in ids]:
                raise ValueError(
                    f"the lexicon gives {word!r} the tag {strange[0]!r}, "
                    "which the training text lacks"
                )
            self._allowed.setdefault(word, []).extend(map(ids.__getitem__, tags))

    def _learn(self, train: Packed, valid: Corpus | None) -> None:
        vocabulary, seen = self.vocabulary, TagCounts(*(part.cpu() for part in self.tag_counts))
        states = States.choose(seen, len(self.tag_names), self.lexicalized, vocabulary.unk_id)
        guesser = Guesser.fit(train, vocabulary.words, self.speller)
        transitions = estimate_transitions(train, states, self.order, SMOOTHERS[self.smoothing])
        self.states.set(**states._asdict())
        self.guesser.set(**guesser._asdict())
        self.transitions.set(**transitions._asdict())
        self.emissions.set(**word_emissions(seen, states, vocabulary)._asdict())
        self.spans.set(pair_scores=self._span_scores(train, states, transitions))
        self._chooser = self._make_chooser(None)
        self.candidates.set(**self._chooser.stored._asdict())

    def _span_scores(self, train: Packed, states: States, transitions: Transitions) -> Tensor:
        """`pair_scores` with ill-formed spans forbidden, or nothing if they may have to occur."""
        if not has_well_formed_spans(train, _SLIPS):
            return transitions.pair_scores.new_empty(0)
        free = set(standalone_tags(self.tag_names))
        if not free or any(map(free.isdisjoint, self._allowed.values())):
            return transitions.pair_scores.new_empty(0)
        allowed = torch.ones(self._boundary + 1, self._boundary + 1, dtype=torch.bool)
        allowed[:-1, :-1], allowed[-1, :-1], allowed[:-1, -1] = span_constraints(self.tag_names)
        pairs = allowed[states.tags[:, None], states.tags].flatten()
        return transitions.pair_scores.where(pairs, -math.inf)

    def _make_chooser(self, stored: Candidates | None) -> Chooser:
        tables = held(Guesser, self.guesser), self.tag_counts, held(States, self.states)
        standalone = standalone_tags(self.tag_names) if len(self.spans.pair_scores) else []
        return Chooser(self.vocabulary, self.speller, tables, self._allowed, standalone, stored)

    def _check(self) -> None:
        super()._check()
        tag_count, states = len(self.tag_names), held(States, self.states)
        states.check(tag_count)
        held(Guesser, self.guesser).check(tag_count)
        self._check_tables(len(states.tags))
        candidates = held(Candidates, self.candidates)
        candidates.check(len(states.tags), 2 * len(self.vocabulary))
        if (states.tags[candidates.states] == tag_count).any():
            raise ValueError("a word's candidate is no tag")
        if self.spans.pair_scores.shape != (0,):
            pairs = len(self.transitions.pair_scores)
            check_scores("the scores of spans", self.spans.pair_scores, pairs)
        self._chooser = None

    @property
    def _boundary(self) -> int:
        return len(self.tag_names)

    @property
    def tagging_transitions(self) -> Transitions:
        """`state_transitions`, without those that would break a span."""
        transitions, scores = self.state_transitions, self.spans.pair_scores
        return transitions._replace(pair_scores=scores) if scores.numel() else transitions

    def lattice(self, corpus: Corpus) -> Lattice:
        """The candidate states of each token, for `ops.lattice`. `states.tags` has their tags."""
        self.require_fitted()
        if self._chooser is None:
            self._chooser = self._make_chooser(held(Candidates, self.candidates))
        device = self.device
        return self._lattice(*self._chooser.of_corpus(corpus, device), corpus.offsets.to(device))

    def best_tags(self, corpus: Corpus) -> Tensor:
        paths = lattice.viterbi(self.lattice(corpus), self.tagging_transitions, check=False)
        if (impossible := paths.scores.numpy(force=True) == -math.inf).any():
            sentence = corpus[int(impossible.argmax())][:8]
            raise ValueError(f"without smoothing, no tags are possible for {sentence}")
        return memory.gather(self.states.tags, paths.states)

    def ranked_tags(self, corpus: Corpus, k: int) -> tuple[Tensor, Tensor]:
        sentences = self.lattice(corpus)
        states, scores = lattice.kbest(sentences, self.tagging_transitions, k, check=False)
        gains = lattice.forward(*self._calibrated(sentences), check=False)
        totals = Packed(sentences.rows, sentences.offsets).sum_events(gains).nan_to_num(neginf=0)
        return self.states.tags[states], (_CALIBRATION * scores - totals[:, None]).clamp(max=0)

    def tag_marginals(self, corpus: Corpus) -> Candidates:
        marginals = lattice.marginals(*self._calibrated(self.lattice(corpus)), check=False)
        return marginals._replace(states=self.states.tags[marginals.states])

    def _calibrated(self, sentences: Lattice) -> tuple[Lattice, Transitions]:
        lists, arcs = sentences.candidates, self.tagging_transitions
        scores, pair_scores, table = (
            _CALIBRATION * part for part in (lists.scores, arcs.pair_scores, arcs.table)
        )
        sentences = sentences._replace(candidates=lists._replace(scores=scores))
        return sentences, arcs._replace(pair_scores=pair_scores, table=table)

    def next_tags(self, *tags: str) -> dict[str, float]:
        """P(next tag | the last one or two), after words without states of their own.

        `<s>` stands for the start of a sentence, and `</s>` for its end.
        """
        ids = {name: id_ for id_, name in enumerate([*self.tag_names, BOS])}
        if not 0 < len(tags) < 3 or not set(tags) <= set(ids):
            raise ValueError(f"expected one or two of the tagger's tags, not {tags}")
        before = ids[tags[0]] if len(tags) == 2 or tags == (BOS,) else self._boundary + 1
        starts, slots, _, contexts, _, table = self.state_transitions
        row = table[int(contexts[starts[before] + slots[ids[tags[-1]]]]) :][: len(ids)]
        return dict(zip([*self.tag_names, EOS], row.exp().tolist(), strict=True))


def _read_lexicon(source: Any) -> dict[str, list[str]] | None:
    if source is None:
        return None
    if isinstance(source, str | os.PathLike):
        return read_table(source, "a word and its tags")
    try:
        lexicon = {
            word: sorted([tags] if isinstance(tags, str) else tags) for word, tags in source.items()
        }
    except (AttributeError, TypeError):
        raise ValueError("a lexicon is a file, or a mapping from words to their tags") from None
    for word, tags in lexicon.items():
        if not tags or set(map(type, [word, *tags])) != {str}:
            raise ValueError(f"the lexicon must give {word!r} one or more tags, all as strings")
    return lexicon
