"""How large each part of the work may be.

The bytes for each item allow for the worst text, in which no n-gram occurs twice.
"""

from dataclasses import dataclass
from itertools import filterfalse

import torch

from seqprob.data import Tokenizer
from seqprob.data.blocks import BLOCK_SIZE
from seqprob.models.ngram.tuning import OPTIMISER_BYTES
from seqprob.ops.trie.tables import MAX_ROWS
from seqprob.runtime import ranks
from seqprob.runtime.budget import MIB, Budget, free_bytes
from seqprob.runtime.threads import thread_count

GPU_LIBRARIES = 1024 * MIB
"""Host memory for the kernels that CUDA and Triton load on first use. It is a guess."""

_CHARACTER, _ESCAPED_CHARACTER = 5, 16
_LEAST_WORK = 48 * MIB
_LEAST_BLOCK = 1 << 16
_TOKENISING = {"whitespace": 16, "prose": 40, "characters": 64, "subwords": 256}  # a byte of text
_READ_AHEAD = 24
_READ_WORD = 150
_NEW_WORD = 170  # making a vocabulary of the words that were read
_SMOOTHED_WORD = 120  # unigrams, and a context that every word follows
_FEW_WORDS = 100_000
_HEAPS = 45  # prose of n bytes has about this times the root of n words (Heaps 1978)
_TUNED_ORDER = 40 * MIB
_PAGE_ROW = 24
_PART_ROW = 320
_LEAST_RUN = 1 << 20
_CACHED_PART = 1 << 18
_RUN_PIECE = 1 << 12  # a part should read this many n-grams from each run
_ROUTE = 48  # between one run and one part


@dataclass(frozen=True)
class Sizes:
    """The same on all ranks.

    Attributes:
        run: The tokens that are counted together.
        part: The n-grams that a thread merges or smooths at once.
        page: The rows of one order that are held for the order above to refer to.
        runs_at_once: One for each thread, or else one that all the threads share.
    """

    run: int
    part: int
    page: int
    runs_at_once: int = 1


class Plan:
    """Shares a budget among the steps of one fit, and refuses one that is too small.

    Args:
        budget: For this process.
        order: Of the model.
        device: Where to count.
        tuned: Whether the smoother will be tuned.
        cut: Whether there are cutoffs.
        text_bytes: The size of the text, if it is known and its words are not.
    """

    def __init__(
        self,
        budget: Budget,
        order: int,
        device: torch.device,
        tuned: bool,
        cut: bool,
        text_bytes: int,
    ) -> None:
        self.budget, self._order, self._device = budget, order, device
        self._optimiser = OPTIMISER_BYTES * tuned
        self._likely_words = max(int(_HEAPS * text_bytes**0.5), _FEW_WORDS)
        self._tuning = _TUNED_ORDER * order * tuned
        self._spellings = 0
        self._threads = max(ranks.gather(thread_count()))
        sorting = 80 * (device.type != "cpu")
        self._counted_token = max(32 + 24 * (order - 1), 48) + sorting
        self._fitted_row = 36 + 48 * (tuned or cut)
        self._fitted_token = 64 + self._fitted_row * (order - 1) + 100 * tuned + sorting
        if budget.given:
            budget.require(_LEAST_WORK + self._optimiser, "to fit a model", self._later(0))
        self._reading = max(budget.spare() // 4, _LEAST_WORK // 2)

    def _later(self, words: int) -> int:
        """What a refusal should ask for beyond the least, with so many words read so far."""
        likely = max(self._likely_words, words)
        return _READ_WORD * (likely - words) + (_NEW_WORD + _SMOOTHED_WORD) * likely + self._tuning

    def _spare(self, words: int) -> int:
        spare = self.budget.spare() - _SMOOTHED_WORD * words - self._spellings
        if self._device.type == "cuda":
            spare = min(spare - GPU_LIBRARIES, *ranks.gather(free_bytes(self._device) * 3 // 4))
        return max(spare, _LEAST_WORK)

    def block_size(self, tokenizer: Tokenizer) -> int:
        """The bytes of text that a thread tokenises at once."""
        size = self._reading // (self._threads * (_TOKENISING[tokenizer.kind] + _READ_AHEAD))
        return max(min(size, BLOCK_SIZE // min(ranks.world_size(), 8)), _LEAST_BLOCK)

    def is_outsize(self, size: int, tokenizer: Tokenizer) -> bool:
        """Whether a block is too large for every thread to tokenise one like it."""
        return (
            size * (_TOKENISING[tokenizer.kind] + _READ_AHEAD) * self._threads > 3 * self._reading
        )

    def check_block(self, size: int, tokenizer: Tokenizer) -> None:
        """A block may be larger than was asked, if it holds a text that cannot be cut."""
        if (needed := size * _TOKENISING[tokenizer.kind]) > self._reading:
            self.budget.require(needed, f"for a sentence or row of about {size:,} bytes")

    def check_reading(self, words: int) -> None:
        """The distinct words are the one thing that must fit in memory."""
        if words > _FEW_WORDS:
            later = self._later(2 * words) + _READ_WORD * words + self._optimiser
            purpose = f"for the first {words:,} distinct words of this text"
            self.budget.require(_LEAST_WORK + 100 * words, purpose, later)

    def check_vocabulary(self, words: int, made: bool) -> None:
        if self.budget.given or words > _FEW_WORDS:
            making = 0 if made else _NEW_WORD * words
            using = _SMOOTHED_WORD * words + _LEAST_WORK + self._optimiser
            purpose = f"for the {words:,} distinct words of this text"
            self.budget.require(making or using, purpose, (making and using) + self._tuning)

    def check_spellings(self, words: list[str]) -> None:
        """Indexing and saving a vocabulary copy its text, which long words make large."""
        escaped = sum(map(len, filterfalse(str.isascii, words)))
        self._spellings = _CHARACTER * sum(map(len, words)) + _ESCAPED_CHARACTER * escaped
        if self._spellings > _LEAST_WORK:
            purpose = f"for the {len(words):,} long words of this text"
            self.budget.require(self._spellings, purpose, self._later(len(words)) + _LEAST_WORK)

    def check_counts(self, rows: int) -> None:
        """Counts that are given whole are smoothed whole."""
        if self.budget.given:
            needed = rows * self._fitted_row + self._optimiser
            self.budget.require(needed, "to smooth these counts at once (give their text instead)")

    def tokens_in_memory(self, words: int = 0) -> int:
        """The most tokens that can be fitted without partitioning them."""
        if ranks.world_size() > 1:
            return 0
        spare = max(self._spare(words) - self._optimiser, _LEAST_WORK)
        return min(spare // self._fitted_token, MAX_ROWS // self._order)

    def sizes(self, tokens: int, words: int) -> Sizes:
        spare = wanted = self._spare(words)
        while _ROUTE * self._routes(self._sizes(wanted, tokens, words), tokens) > wanted // 8:
            wanted += wanted // 8
        if wanted > spare:
            self.budget.require(wanted + _SMOOTHED_WORD * words, f"for {tokens:,} tokens")
        return self._sizes(wanted, tokens, words)

    def _sizes(self, spare: int, tokens: int, words: int) -> Sizes:
        run = min(spare // self._counted_token, 1 << 30)
        # Counting a run is partly serial, so each thread gets its own unless that would be short.
        own = min(run, tokens // ranks.world_size()) // self._threads
        is_long = own >= max(_LEAST_RUN, 2 * words)
        at_once = self._threads if is_long and self._device.type == "cpu" else 1
        run //= at_once
        later = max(spare - self._optimiser, _LEAST_WORK)
        part = min(
            max(_CACHED_PART, _RUN_PIECE * (tokens // run)),
            later // (2 * _PART_ROW * self._threads),
            1 << 23,
        )
        return Sizes(run, part, min(later // _PAGE_ROW, 1 << 30), at_once)

    @staticmethod
    def _routes(sizes: Sizes, tokens: int) -> int:
        return (tokens // sizes.run + ranks.world_size()) * (tokens // sizes.part + 1)
