"""The words that a model knows, and their ids."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from seqprob.data import subwords
from seqprob.data.corpus import Corpus, merge_lists, number_distinct
from seqprob.data.encoding import BOS, EOS, UNK, as_list, encode_sentences
from seqprob.data.file_kinds import read_plain_text
from seqprob.data.packed import Packed
from seqprob.data.sources import CorpusSource, Sentences, as_corpus, corpus_blocks
from seqprob.data.tokenizer import Tokenizer, TokenizerSource, split_fields
from seqprob.data.word_counts import count_words
from seqprob.data.word_index import WordIndex
from seqprob.ops.segments import owners
from seqprob.runtime import memory
from seqprob.runtime.checks import check_integer
from seqprob.runtime.files import PathLike, display_name, inner_extension
from seqprob.runtime.threads import even_ranges, parallel_map, thread_count

VocabularySource = Any
"""A `Vocabulary`, a word list or its path, a word-to-id mapping, or a Hugging Face tokenizer."""

# How outside tokenizers spell the three special tokens.
_SPELLINGS = {
    UNK: (UNK, "<UNK>", "[UNK]"),
    BOS: (BOS, "[CLS]", "<bos>", "<|begin_of_text|>"),
    EOS: (EOS, "[SEP]", "<eos>", "<|endoftext|>", "<|end_of_text|>"),
}
_MAX_ID = 2**24  # each smaller id gets an entry too


class Vocabulary:
    """Words numbered by their place in a list, and the tokenizer that finds them in text.

    `vocabulary[word]` is an id, that of `<unk>` for an unknown word; `vocabulary.words[id]` is a
    word. The special tokens have no fixed ids: read `unk_id`, `bos_id` and `eos_id`.

    Args:
        words: Distinct words. Whichever special tokens they lack are added at the end.
        tokenizer: See `Tokenizer`.
        unk: The word that stands for `<unk>`.
        bos: The word that stands for `<s>`.
        eos: The word that stands for `</s>`.
    """

    def __init__(
        self,
        words: Iterable[str],
        tokenizer: TokenizerSource = None,
        *,
        unk: str = UNK,
        bos: str = BOS,
        eos: str = EOS,
    ) -> None:
        self.words = list(words)
        self.tokenizer = Tokenizer.of(tokenizer)
        if len({unk, bos, eos}) < 3:
            raise ValueError("unk, bos and eos must be three different words")
        try:
            hashes = np.fromiter(map(str.__hash__, self.words), np.int64, len(self.words))
        except TypeError:
            raise ValueError("a vocabulary's words must be strings") from None
        self.words += [special for special in (unk, bos, eos) if special not in self.words]
        self.unk_id, self.bos_id, self.eos_id = map(self.words.index, (unk, bos, eos))
        # Sorting the hashes is several times quicker than making a set.
        if not np.diff(np.sort(hashes)).all() and len(set(self.words)) < len(self.words):
            raise ValueError(
                f"the vocabulary lists {Counter(self.words).most_common(1)[0][0]!r} twice"
            )
        self._index = WordIndex(self.words)

    @classmethod
    def fit(
        cls,
        corpus: CorpusSource,
        tokenizer: TokenizerSource = None,
        *,
        min_count: int = 1,
        max_size: int | None = None,
    ) -> Self:
        """A corpus's words, the most frequent first. Ids and subwords keep their own numbers.

        Args:
            corpus: The text.
            tokenizer: By default, that of a `Corpus`, or else white space.
            min_count: Leave out words seen fewer times than this.
            max_size: Keep at most this many words, beside the three special tokens.
        """
        check_cuts(min_count, max_size)
        tokenizer = Tokenizer.of(tokenizer or getattr(corpus, "tokenizer", None))
        words, counts, holds_ids = count_words(corpus_blocks(corpus, tokenizer))
        return cls.from_counts(
            words, counts, tokenizer, holds_ids=holds_ids, min_count=min_count, max_size=max_size
        )

    @classmethod
    def from_counts(
        cls,
        words: list[str],
        counts: Tensor,
        tokenizer: Tokenizer,
        *,
        holds_ids: bool = False,
        min_count: int = 1,
        max_size: int | None = None,
    ) -> Self:
        """`fit` for distinct words, as a text spells them, and their `counts[len(words)]`."""
        check_cuts(min_count, max_size)
        if (tokenizer.definition or holds_ids) and (min_count > 1 or max_size is not None):
            raise ValueError("a vocabulary of outside ids cannot be cut by count or size")
        if tokenizer.definition:
            return cls.of(tokenizer)
        if holds_ids:
            size = max(map(int, words)) + 1
            check_integer("the largest id", size - 1, 0, _MAX_ID)
            return cls(map(str, range(size)), tokenizer)
        if (normal := tokenizer.normalize(words)) is words:
            counts = counts.clone()
        else:
            merged, words = number_distinct(normal)
            counts = counts.new_zeros(len(words)).index_add_(0, merged, counts)
        counts[[words.index(special) for special in _SPELLINGS if special in words]] = 0
        counts, order = counts.sort(descending=True, stable=True)
        kept = order[counts >= min_count][:max_size].tolist()
        return cls([*_SPELLINGS, *map(words.__getitem__, kept)], tokenizer)

    @classmethod
    def read(
        cls, path: PathLike, tokenizer: TokenizerSource = None, encoding: str = "utf-8"
    ) -> Self:
        """A fixed word list, one word a line."""
        lines = list(map(split_fields, read_plain_text(path, encoding).split("\n")))
        for number, fields in enumerate(lines, 1):
            if len(fields) > 1:
                raise ValueError(f"{display_name(path)}, line {number}: expected one word a line")
        if not any(lines):
            raise ValueError(f"{display_name(path)} is empty: it holds no words")
        return cls.of([fields[0] for fields in lines if fields], tokenizer)

    @classmethod
    def of(
        cls, source: VocabularySource, tokenizer: TokenizerSource = None, encoding: str = "utf-8"
    ) -> Self:
        """The vocabulary that a `vocabulary=` argument stands for."""
        if isinstance(source, cls):
            if tokenizer is None or Tokenizer.of(tokenizer) == source.tokenizer:
                return source
            return cls.from_dict(source.to_dict() | {"tokenizer": asdict(Tokenizer.of(tokenizer))})
        is_path = isinstance(source, str | os.PathLike)
        if is_path and inner_extension(source) != ".json":
            return cls.read(source, tokenizer, encoding)
        if isinstance(source, Mapping):
            return cls._adopt(source, Tokenizer.of(tokenizer or Tokenizer(nfc=False)), source)
        if is_path or isinstance(source, Tokenizer) or subwords.definition_of(source):
            outside = Tokenizer.of(source)
            if tokenizer is not None and Tokenizer.of(tokenizer) != outside:
                raise ValueError("a subword vocabulary brings its own tokenizer; give no other")
            ids = subwords.encoder(outside.definition).get_vocab()
            return cls._adopt(ids, outside, source)
        if not isinstance(source, Iterable):
            raise ValueError(f"cannot make a vocabulary of {type(source).__name__}")
        tokenizer = Tokenizer.of(tokenizer)
        words = sorted(source) if isinstance(source, set | frozenset) else list(source)
        return cls(dict.fromkeys(tokenizer.normalize(list(map(str, words)))), tokenizer)

    @classmethod
    def _adopt(cls, ids: Mapping[str, int], tokenizer: Tokenizer, owner: object) -> Self:
        """Keep outside ids as they are, with the owner's own special tokens where it has them."""
        for word, id_ in ids.items():
            check_integer(f"the id of {word!r}", id_, 0, _MAX_ID)
        by_id = {id_: word for word, id_ in ids.items()}
        if len(by_id) < len(ids):
            raise ValueError("two words of the vocabulary have the same id")
        specials: dict[str, str] = {}
        # GPT-2 has one token for all three roles. It ends sentences, and the other two are added.
        for role, standard in (("eos", EOS), ("bos", BOS), ("unk", UNK)):
            names = (getattr(owner, f"{role}_token", None), *_SPELLINGS[standard])
            free = [str(name) for name in names if name in ids and name not in specials.values()]
            specials[role] = free[0] if free else standard
        words = [by_id.get(id_, f"<unused-id-{id_}>") for id_ in range(max(by_id, default=-1) + 1)]
        return cls(words, tokenizer, **specials)

    @classmethod
    def union(cls, vocabularies: Sequence["Vocabulary"]) -> tuple[Self, list[Tensor]]:
        """The first vocabulary with the others' words added, and each one's int32 ids in it."""
        first = vocabularies[0]
        for other in vocabularies:
            if replace(other.tokenizer, nfc=first.tokenizer.nfc) != first.tokenizer:
                raise ValueError(f"cannot combine {first.tokenizer} and {other.tokenizer}")
        lists = [list(vocabulary.words) for vocabulary in vocabularies]
        for words, vocabulary in zip(lists, vocabularies, strict=True):
            for marker, id_ in vocabulary._ids_by_marker.items():
                words[id_] = first.words[first[marker]]
        maps, words = merge_lists(lists)
        # Composing accents would hide the words that another vocabulary lists decomposed.
        nfc = first.tokenizer.nfc and Tokenizer().normalize(words) is words
        tokenizer = asdict(replace(first.tokenizer, nfc=nfc))
        return cls.from_dict(first.to_dict() | {"words": words, "tokenizer": tokenizer}), list(maps)

    def to_dict(self) -> dict[str, Any]:
        """Plain data from which `from_dict` makes an equal vocabulary."""
        ids = {"unk": self.unk_id, "bos": self.bos_id, "eos": self.eos_id}
        specials = {role: self.words[id_] for role, id_ in ids.items()}
        return {"words": self.words, "tokenizer": asdict(self.tokenizer), **specials}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls(**{**data, "tokenizer": Tokenizer(**data["tokenizer"])})

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        if not isinstance(word, str):
            return False
        return (
            word in self._ids_by_marker or self.tokenizer.normalize([word])[0] in self._index.places
        )

    def __getitem__(self, word: str) -> int:
        if not isinstance(word, str):
            raise ValueError(f"a vocabulary is indexed by word; for an id, use .words[{word!r}]")
        return self._ids_by_marker.get(word, int(self._look_up([word])[0]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((len(self), self.tokenizer))

    def __repr__(self) -> str:
        return f"Vocabulary({len(self):,} words, {self.tokenizer})"

    @property
    def special_ids(self) -> list[int]:
        """Those of `<unk>`, `<s>` and `</s>`."""
        return [self.unk_id, self.bos_id, self.eos_id]

    @cached_property
    def _ids_by_marker(self) -> dict[str, int]:
        return {UNK: self.unk_id, BOS: self.bos_id, EOS: self.eos_id}

    def encode(self, sentences: Sentences) -> Packed:
        """Ids for each sentence, blank ones too. Inside one, `<s>` and `</s>` are unknown words."""
        if isinstance(sentences, Corpus):
            return self._renumber(sentences)
        items = as_list(sentences)
        if len(items) == 1 and isinstance(items[0], str) and len(items[0]) < 4096:
            # One short sentence: the fixed cost of a Corpus would be most of the call.
            ids = self._look_up(self.tokenizer.split(items[0]))
            if {self.bos_id, self.eos_id}.isdisjoint(ids.tolist()):
                offsets = np.array([0, len(ids)], np.int64)
                return Packed(torch.from_numpy(ids), torch.from_numpy(offsets))
        if len(items) < 4096 or not isinstance(items[0], str):
            return self._renumber(encode_sentences(items, self.tokenizer))
        parts = parallel_map(
            lambda span: self._renumber(encode_sentences(items[slice(*span)], self.tokenizer)),
            even_ranges(len(items), min(-(-len(items) // thread_count()), 1 << 17)),
        )
        return Packed.concatenate(parts)

    def encode_corpus(self, corpus: CorpusSource | Packed) -> Packed:
        """`encode` for a corpus: a string is a path, and blank sentences are left out."""
        if not isinstance(corpus, Packed):
            return self._renumber(as_corpus(corpus, self.tokenizer))
        if not len(corpus):
            raise ValueError("the corpus is empty: it holds no words")
        self.check_ids(corpus.ids)
        return corpus

    def word_ids(self, corpus: Corpus) -> Tensor:
        """The int32 id of each of `corpus.words`, as it is inside a sentence."""
        if corpus.holds_ids:
            given = list(map(int, corpus.words))
            check_integer("an id", max(given, default=0), 0, len(self) - 1)
            ids = np.array(given, np.int32)
        else:
            ids = self._look_up(corpus.words)
        ids[(ids == self.bos_id) | (ids == self.eos_id)] = self.unk_id
        return torch.from_numpy(ids)

    def check_ids(self, ids: Tensor) -> None:
        """Raise `ValueError` if an id is not this vocabulary's. Kernels do not check."""
        if ids.numel():
            for id_ in ids.aminmax():
                check_integer("an id", int(id_), 0, len(self) - 1)

    def _look_up(self, words: list[str]) -> np.ndarray:
        return self._index.find(self.tokenizer.normalize(words), self.unk_id)

    def _renumber(self, corpus: Corpus) -> Packed:
        if corpus.tokenizer and not corpus.tokenizer.cuts_like(self.tokenizer):
            raise ValueError(
                f"the corpus was cut by a {corpus.tokenizer.kind} tokenizer and the vocabulary has "
                f"another ({self.tokenizer.kind}); read it with tokenizer=vocabulary.tokenizer"
            )
        if corpus.tokenizer and corpus.tokenizer.lowercase and not self.tokenizer.lowercase:
            raise ValueError(
                "the corpus was read with lower-casing and the vocabulary has none; "
                "give both the same tokenizer"
            )
        packed = corpus.packed
        if corpus.holds_ids:
            # Outside tokenizers put markers around ids. GPT-2's opens a text as well as ends it.
            markers = {str(self.bos_id), str(self.eos_id)}
            if found := [place for place, word in enumerate(corpus.words) if word in markers]:
                packed = packed.without_edge(found, opening=True).without_edge(found, opening=False)
        ids, edges = memory.gather(self.word_ids(corpus), packed.ids), corpus.document_offsets
        return replace(packed, ids=ids, documents=owners(edges.diff()) if len(edges) > 2 else None)


def check_cuts(min_count: int, max_size: int | None) -> None:
    """Raise `ValueError` unless these can cut a vocabulary, as in `Vocabulary.fit`."""
    check_integer("min_count", min_count, 1)
    if max_size is not None:
        check_integer("max_size", max_size, 0)


def fixed_vocabulary(
    source: VocabularySource,
    tokenizer: TokenizerSource = None,
    encoding: str = "utf-8",
    *,
    min_count: int | None = None,
    max_size: int | None = None,
) -> Vocabulary | None:
    """`Vocabulary.of`, or None if there is no `source` and the text is to choose the words."""
    if source is None:
        return None
    if min_count is not None or max_size is not None:
        raise ValueError("a fixed vocabulary cannot also be cut by count or size")
    return Vocabulary.of(source, tokenizer, encoding)


def encode_training_text(
    train: CorpusSource | Packed, vocabulary: Vocabulary | None, tokenizer: Tokenizer | None
) -> tuple[Vocabulary, Packed]:
    """The given vocabulary or else the text's own, and the text in its ids."""
    if vocabulary is None:
        if isinstance(train, Packed):
            raise ValueError("to fit on encoded sentences, give the vocabulary that encoded them")
        tokenizer = tokenizer or (train.tokenizer if isinstance(train, Corpus) else None)
        train = as_corpus(train, Tokenizer.of(tokenizer))
        vocabulary = Vocabulary.fit(train, tokenizer)
    return vocabulary, vocabulary.encode_corpus(train)
