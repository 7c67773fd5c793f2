"""An ARPA file to back-off tables."""

import math
from contextlib import closing

import torch
from torch import Tensor

from seqprob.data import BOS, EOS, UNK, Tokenizer, TokenizerSource, Vocabulary, VocabularySource
from seqprob.models.ngram.arpa.header import parse_header
from seqprob.models.ngram.arpa.sections import Entries, SectionParser
from seqprob.models.ngram.renormalising import renormalize
from seqprob.ops import trie as trie_ops
from seqprob.ops.trie import BackoffTables, Column
from seqprob.runtime import memory
from seqprob.runtime.files import PathLike, display_name
from seqprob.runtime.text_lines import read_lines
from seqprob.runtime.threads import parallel_map

_BLOCK_BYTES = 1 << 20


def read_arpa(
    path: PathLike, vocabulary: VocabularySource, tokenizer: TokenizerSource, encoding: str
) -> tuple[BackoffTables, Vocabulary]:
    """See `seqprob.load`."""
    name = display_name(path)
    option = "--model-encoding, as --encoding is for the corpus"
    with closing(read_lines(path, encoding, _BLOCK_BYTES, option=option)) as blocks:
        header = parse_header(blocks, name)
        parser = SectionParser(header, blocks, name)
    words = _with_standard_markers(parser.words)
    tokenizer = _tokenizer(header.tokenizer, tokenizer, name)
    if vocabulary is None:
        vocabulary, ids = Vocabulary(words, tokenizer or Tokenizer(nfc=False)), None
    else:
        vocabulary = Vocabulary.of(vocabulary, tokenizer)
        ids = _outside_ids(parser, words, vocabulary)
    tables = _tables(parser, ids, vocabulary)
    parser.check_counts()
    if EOS not in words:
        raise ValueError(f"{name} has no {EOS} among its unigrams, so no sentence could end")
    _fill_unlisted(tables, vocabulary)
    return _without_inner_bos(tables, vocabulary.bos_id), vocabulary


def _tokenizer(noted: Tokenizer | None, source: TokenizerSource, name: str) -> Tokenizer | None:
    """The one that was asked for or that the file notes. The two must not disagree."""
    if source is None:
        return noted
    given = Tokenizer.of(source)
    if noted and (given.kind, given.lowercase) != (noted.kind, noted.lowercase):
        raise ValueError(f"{name} was made with {noted}, and cannot take {given}")
    return given


def _with_standard_markers(words: list[str]) -> list[str]:
    """Sphinx spells the special tokens in capitals."""
    words = list(words)
    for marker in (UNK, BOS, EOS):
        if marker not in words and marker.upper() in words:
            words[words.index(marker.upper())] = marker
    return words


def _outside_ids(parser: SectionParser, words: list[str], vocabulary: Vocabulary) -> Tensor:
    for entry, word in enumerate(words):
        if word not in vocabulary:
            parser.fail_at(1, entry, f"{word!r} is not in the vocabulary that was given")
    return torch.tensor([vocabulary[word] for word in words], dtype=torch.int32)


def _tables(parser: SectionParser, ids: Tensor | None, vocabulary: Vocabulary) -> BackoffTables:
    """Tables with NaN for the log-probability of each row that the file does not list."""
    ngrams = parallel_map(parser.take_words, range(1, len(parser.entries) + 1))
    ngrams = ngrams if ids is None else [ids[level] for level in ngrams]
    trie, rows = trie_ops.from_ngrams(ngrams, len(vocabulary))
    log_probs = memory.empty(len(trie), torch.float32, trie.device).fill_(math.nan)
    backoffs = memory.empty(len(trie.first) - 1, torch.float32, trie.device).zero_()

    def store(run_and_rows: tuple[Entries, Tensor]) -> None:
        run, own = run_and_rows[0], run_and_rows[1].long()
        log_probs.index_copy_(0, own, torch.from_numpy(run.log_probs))
        if len(run.words) < trie.order:
            backoffs.index_copy_(0, own, torch.from_numpy(run.backoffs))

    for order, (runs, level_rows) in enumerate(zip(parser.entries, rows, strict=True), 1):
        sizes = [len(run.log_probs) for run in runs]
        parallel_map(store, zip(runs, level_rows.split(sizes), strict=True) if runs else [])
        if log_probs[trie.level(order)].isnan().logical_not_().count_nonzero() < len(level_rows):
            ranked, entries = level_rows.sort(stable=True)
            entry = int(entries[1:][ranked.diff() == 0].min())
            spelled = " ".join(
                vocabulary.words[id_] for id_ in ngrams[order - 1][:, entry].tolist()
            )
            parser.fail_at(order, entry, f"{spelled!r} is listed twice")
    return BackoffTables(trie, Column(log_probs), Column(backoffs))


def _fill_unlisted(tables: BackoffTables, vocabulary: Vocabulary) -> None:
    trie, log_probs, unk = tables.trie, tables.log_probs.data, vocabulary.unk_id
    unigrams = log_probs[: trie.size]
    unigrams[vocabulary.bos_id] = -math.inf
    # Words that the file lacks share <unk>'s mass. With no <unk>, they are impossible.
    unknown = unigrams.isnan().index_fill_(0, torch.tensor(unk), True)
    sharing = int(unknown.sum())
    unigrams[unknown] = unigrams[unk].nan_to_num(-math.inf, neginf=-math.inf) - math.log(sharing)

    # A pruned file may lack an n-gram's context. That gets the probability it has by backing off.
    for order in tables.orders()[1:-1]:
        level = trie.level(order)
        if (unlisted := log_probs[level].isnan()).any():
            ngrams = trie.ngrams(level)[unlisted]
            rows = unlisted.nonzero()[:, 0].int() + level.start
            contexts = torch.searchsorted(trie.first, rows, right=True) - 1
            lower = trie_ops.score_ngrams(tables, ngrams[:, 1:])
            log_probs[rows] = tables.backoffs.data[contexts] + lower

    if sharing > 1 and (trie.words[trie.size :] == unk).any():
        renormalize(tables)  # the file's weights took all of <unk>'s mass as listed there


def _without_inner_bos(tables: BackoffTables, bos: int) -> BackoffTables:
    """Drop n-grams that predict `<s>`, as IRSTLM's `<s> <s>` does, and their extensions."""
    trie = tables.trie
    keep = trie.words != bos
    keep[bos] = True
    if keep.all():
        return tables
    for order in tables.orders()[1:]:
        rows, fanouts = trie.successors(trie.level(order - 1))
        keep[rows] &= keep[trie.level(order - 1)].repeat_interleave(fanouts)
    return tables.select(keep)
