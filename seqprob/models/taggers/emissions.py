"""How the HMM tagger's states emit words, for its side as a language model."""

import torch

from seqprob.data import Vocabulary
from seqprob.data.tag_counts import TagCounts
from seqprob.models.rare_words import novel_counts, seen_once
from seqprob.models.taggers.states import States
from seqprob.ops.lattice import Candidates
from seqprob.ops.segments import offsets_of

_MOST_NOVEL_TAGS = 32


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
