"""Back-off tables to an ARPA file."""

from functools import partial

import numpy as np
import torch

from seqprob.data import BOS, EOS, UNK, Vocabulary
from seqprob.data.spans import Spans
from seqprob.data.tokenizer import split_fields
from seqprob.models.ngram.arpa.header import format_header
from seqprob.models.ngram.arpa.numbers import MAX_FIELD_BYTES, format_lines
from seqprob.ops.trie import BackoffTables
from seqprob.ops.trie.tables import CPU_CHUNK
from seqprob.runtime import memory, ranks
from seqprob.runtime.files import PathLike, atomic_output
from seqprob.runtime.progress import progress
from seqprob.runtime.threads import even_ranges, parallel_stream, thread_count


def write_arpa(path: PathLike, tables: BackoffTables, vocabulary: Vocabulary) -> None:
    """Write the tables, compressed as the name says. An earlier file survives any failure.

    Inside `distributed()` the first rank writes, and the others wait for it.
    """
    if ranks.is_first():
        _write(path, tables, vocabulary)
    ranks.barrier()


def _write(path: PathLike, tables: BackoffTables, vocabulary: Vocabulary) -> None:
    tables, spellings = tables.to(torch.device("cpu")), _spellings(vocabulary)
    trie, lengths = tables.trie, np.diff(spellings.bounds)[:, 0]
    counts = np.diff(trie.starts).tolist()

    size = min(CPU_CHUNK, 4 * CPU_CHUNK // thread_count())  # every thread works some chunks ahead

    def lines(order: int, rows: slice) -> memoryview:
        ngrams = trie.ngrams(rows).contiguous().numpy()
        log_probs = tables.log_probs.at(order, rows).numpy()
        backoffs = tables.backoffs.at(order, rows).numpy()  # none at the top order
        room = int(lengths.take(ngrams).sum()) + ngrams.size + 2 * MAX_FIELD_BYTES * len(ngrams) + 8
        out = np.empty(room, np.uint8)
        used = format_lines(ngrams, log_probs, backoffs, spellings.text, spellings.bounds, out)
        return out[:used].data

    with atomic_output(path) as file, progress("Writing", len(trie)) as advance:
        file.write(format_header(counts, vocabulary.tokenizer).encode())
        for order in tables.orders():
            file.write(f"\n\\{order}-grams:\n".encode())
            start = trie.starts[order - 1]
            chunks = [slice(start + a, start + b) for a, b in even_ranges(counts[order - 1], size)]
            for text in parallel_stream(partial(lines, order), chunks):
                file.write(text)
                memory.release_mapped()
                advance(counts[order - 1] / len(chunks))
        file.write(b"\n\\end\\\n")


def _spellings(vocabulary: Vocabulary) -> Spans:
    words = list(vocabulary.words)
    for marker in (UNK, BOS, EOS):
        if words.count(marker) > (words[vocabulary[marker]] == marker):
            raise ValueError(f"ARPA reserves {marker}, which is an ordinary word in this model")
        words[vocabulary[marker]] = marker
    spellings, _ = Spans.cut("\n".join([*words, ""]).encode())
    if spellings.strings() != words:
        word = next(word for word in words if split_fields(word) != [word])
        raise ValueError(f"ARPA cannot hold the word {word!r}, as white space parts its fields")
    return spellings
