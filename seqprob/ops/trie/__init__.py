"""N-grams as a sorted trie in flat arrays: building one, and querying back-off tables over it."""

from seqprob.ops.trie.blocks import Blocks
from seqprob.ops.trie.build import count, from_ngrams, merge, suffix_rows
from seqprob.ops.trie.next_words import log_probs_at, next_log_probs, sample_next, top_k
from seqprob.ops.trie.query import advance, find, histories_after, score, score_ngrams, start
from seqprob.ops.trie.tables import BackoffTables, Column, Trie

__all__ = [
    "BackoffTables",
    "Blocks",
    "Column",
    "Trie",
    "advance",
    "count",
    "find",
    "from_ngrams",
    "histories_after",
    "log_probs_at",
    "merge",
    "next_log_probs",
    "sample_next",
    "score",
    "score_ngrams",
    "start",
    "suffix_rows",
    "top_k",
]
