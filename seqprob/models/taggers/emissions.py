"""The states that a word may be in, and their scores: one table for tagging, one for text."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from seqprob.data import Vocabulary
from seqprob.data.tag_counts import TagCounts
from seqprob.models.rare_words import novel_counts, seen_once
from seqprob.models.taggers.guesser import Guesser
from seqprob.models.taggers.states import States
from seqprob.ops.lattice import Candidates
from seqprob.ops.segments import offsets_of

_PRIOR = 0.6  # the guesser's weight beside a word's own counts, in tokens
_SHARPNESS = 1.25  # the transitions are overconfident, so the word's evidence is raised to this
_MOST_TAGS, _LEAST_SHARE = 16, 0.003  # of the likeliest tag's probability
_MOST_NOVEL_TAGS = 32


def tagging_candidates(
    ids: Tensor,
    keys: Tensor,
    allowed: Mapping[int, Sequence[int]],
    seen: TagCounts | None,
    guesser: Guesser,
    states: States,
) -> Candidates:
    """A list for each word, scored by Bayes' rule: P(word | state) ∝ P(tag | word) / P(state).

    Args:
        ids: `[W]`: the words.
        keys: `[W, FEATURES]`: their spelling.
        allowed: For some places in `ids`, the only tags that the word may have.
        seen: The training counts; None if these words have none.
        guesser: Its distribution is the prior of every word's tags.
        states: Those of the tagger.
    """
    tag_count = states.boundary
    guesses = guesser.probabilities(keys)
    weights = guesses.new_zeros(len(ids), tag_count) if seen is None else seen.dense(ids, tag_count)
    weights.index_add_(1, guesser.open_tags, guesses, alpha=_PRIOR)
    for place, tags in allowed.items():
        own = weights[place, list(tags)]
        weights[place] = 0
        weights[place, list(tags)] = own.clamp(min=2 * _LEAST_SHARE * max(float(own.max()), _PRIOR))
    kept = weights > _LEAST_SHARE * weights.amax(1, keepdim=True)
    crowded = (kept.sum(1) > _MOST_TAGS).nonzero()[:, 0]
    if len(crowded):
        kept[crowded] = False
        kept[crowded[:, None], weights[crowded].topk(_MOST_TAGS).indices] = True
    places, tags = kept.nonzero().T
    own_states = states.of(ids[places], tags)
    scores = _SHARPNESS * weights[places, tags].log() - states.counts[own_states].log()
    return Candidates(offsets_of(torch.bincount(places, minlength=len(ids))), own_states, scores)


def word_emissions(seen: TagCounts, states: States, vocabulary: Vocabulary) -> Candidates:
    """A list for each word of the vocabulary, scored by log P(word | state), on the CPU.

    Words that training lacks are emitted by the tags of the words seen once. The boundary emits
    `</s>`, and nothing emits `<s>`.
    """
    size, boundary, words = len(states.tags), states.boundary, seen.words()
    own_states, totals = states.of(words, seen.tags), seen.word_totals()
    totals[vocabulary.eos_id] = 1
    # The small term ranks the tags where no word was seen once.
    novelty = seen_once(totals, vocabulary)[words] + 1e-6 / totals[words].double()
    shares, tags = torch.bincount(seen.tags, novelty, boundary).sort(descending=True, stable=True)
    shares, tags = shares[:_MOST_NOVEL_TAGS], tags[:_MOST_NOVEL_TAGS]
    novel = novel_counts(totals, vocabulary)
    unseen = novel.nonzero()
    silent = (torch.bincount(own_states, minlength=size)[:boundary] == 0).nonzero()[:, 0]
    markers = torch.tensor([vocabulary.eos_id, vocabulary.bos_id])
    parts = [
        (words * size + own_states, seen.counts),
        (unseen * size + tags, novel[unseen] * shares / shares.sum()),
        (vocabulary.unk_id * size + silent, torch.ones_like(silent)),
        (markers * size + boundary, torch.tensor([1, 0])),
    ]
    keys, merged = torch.cat([keys.flatten() for keys, _ in parts]).unique(return_inverse=True)
    counts = torch.bincount(merged, torch.cat([counts.flatten().double() for _, counts in parts]))
    emitters = keys % size
    log_probs = (counts / torch.bincount(emitters, counts)[emitters]).log()
    first = offsets_of(torch.bincount(keys // size, minlength=len(vocabulary)))
    return Candidates(first, emitters.int(), log_probs.float())
