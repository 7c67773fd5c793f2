"""N-grams as a sorted trie in flat arrays: building one, and querying back-off tables over it."""

from seqprob.ops.trie.build import count, from_ngrams, merge, suffix_rows
from seqprob.ops.trie.query import advance, find, next_log_probs, score, score_ngrams, start
from seqprob.ops.trie.tables import BackoffTables, Column, Trie

__all__ = [
    "BackoffTables",
    "Column",
    "Trie",
    "advance",
    "count",
    "find",
    "from_ngrams",
    "merge",
    "next_log_probs",
    "score",
    "score_ngrams",
    "start",
    "suffix_rows",
]
