"""Finding the vocabulary of a text that is read once, in blocks, by many ranks."""

import numpy as np
import torch

from seqprob.data import Corpus, Packed, Tokenizer, Vocabulary
from seqprob.data.word_counts import WordTally, all_hold_ids
from seqprob.models.ngram.partitioned.plan import Plan
from seqprob.runtime import ranks

BOS_NUMBER, EOS_NUMBER, FIRST_NUMBER = 0, 1, 2
"""The provisional numbers of the markers, and of the first word."""


class Words:
    """One rank's words under provisional numbers. Ids go by frequency, so they come last."""

    def __init__(self, tokenizer: Tokenizer, plan: Plan) -> None:
        self._tokenizer, self._plan, self._tally = tokenizer, plan, WordTally()
        self._known_after: dict[int, int] = {}  # how many words, after each block
        self._hold_ids: set[bool] = set()

    def number(self, block: int, corpus: Corpus, counts: np.ndarray) -> np.ndarray:
        """The numbers of the markers and then of a block's words, which have these counts."""
        numbers = self._tally.add(corpus.words, counts)
        self._known_after[block] = len(self._tally)
        if corpus.token_count:
            self._hold_ids.add(corpus.holds_ids)
        self._plan.check_reading(len(self._tally))
        return np.concatenate([np.arange(FIRST_NUMBER, dtype=np.int32), numbers + FIRST_NUMBER])

    def finish(self, min_count: int, max_size: int | None) -> tuple[Vocabulary, np.ndarray]:
        """The vocabulary of all ranks, and the id of each of this one's numbers."""
        holds_ids = all_hold_ids(set().union(*ranks.gather(self._hold_ids)))
        own, own_counts = self._tally.totals()
        self._tally = WordTally()  # frees its table of words
        words, counts = self._of_all_ranks(own, own_counts)
        self._plan.check_spellings(words)
        self._plan.check_vocabulary(len(words), made=False)
        vocabulary = Vocabulary.from_counts(
            words,
            torch.from_numpy(counts),
            self._tokenizer,
            holds_ids=holds_ids,
            min_count=min_count,
            max_size=max_size,
        )
        nothing = torch.zeros(1, dtype=torch.int64)
        listing = Corpus(Packed(nothing[:0].int(), nothing), own, nothing, holds_ids=holds_ids)
        markers = np.array([vocabulary.bos_id, vocabulary.eos_id], np.int32)
        return vocabulary, np.concatenate([markers, vocabulary.word_ids(listing).numpy()])

    def _of_all_ranks(self, own: list[str], counts: np.ndarray) -> tuple[list[str], np.ndarray]:
        """In the order in which one reader would have met them, which breaks ties in frequency."""
        if ranks.world_size() == 1:
            return own, counts
        known = np.array([0, *self._known_after.values()])
        blocks = np.array(list(self._known_after), np.int64).repeat(np.diff(known))
        places = blocks << 32 | np.arange(len(own))
        whole, earliest = WordTally(), np.zeros(0, np.int64)
        for sender in range(ranks.world_size()):  # in turn, or each rank would hold every list
            sent = (own, counts, places) if sender == ranks.rank() else ()
            words, their_counts, their_places = ranks.gather(sent)[sender]  # type: ignore[misc]
            numbers = whole.add(words, their_counts)
            earliest = np.append(earliest, their_places[numbers >= len(earliest)])
            earliest[numbers] = np.minimum(earliest[numbers], their_places)
            self._plan.check_reading(len(whole))
        order, (words, counts) = earliest.argsort(), whole.totals()
        return list(map(words.__getitem__, order.tolist())), counts[order]
