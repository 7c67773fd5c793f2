"""Dictionary-encoded text."""

import operator
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any, Self, TypeVar, cast, overload

import numpy as np
import torch
from torch import Tensor

from seqprob.data.packed import Packed, held_out_mask
from seqprob.data.tokenizer import Tokenizer, TokenizerSource
from seqprob.ops.segments import offsets_of, split_list
from seqprob.runtime import memory
from seqprob.runtime.files import PathLike, atomic_output, inner_extension
from seqprob.runtime.threads import weighted_ranges

_TOKENS_AT_ONCE = 1 << 12

Symbol = TypeVar("Symbol", bound=Hashable)


def number_distinct(symbols: Sequence[Symbol]) -> tuple[Tensor, list[Symbol]]:
    """Int32 ids in order of first appearance, and the symbols that they stand for."""
    first_seen: dict[Symbol, int] = {}
    firsts = np.fromiter(map(first_seen.setdefault, symbols, count()), np.int64, len(symbols))
    ranks = np.cumsum(firsts == np.arange(len(symbols)), dtype=np.int32) - 1
    return torch.from_numpy(ranks[firsts]), list(first_seen)


@dataclass(frozen=True, repr=False, eq=False)
class Corpus:
    """Sentences as indices into their own list of distinct words, spelled as in the source.

    Make one with `Corpus.read` or `Corpus.from_sentences`. Iterating gives token lists, or lists
    of `(word, tag)`.

    Attributes:
        packed: The indices, the sentence offsets and any tags.
        words: The distinct words.
        document_offsets: `[documents + 1]`, in sentences.
        tokenizer: What cut the text; None if it came as tokens.
        holds_ids: The tokens were given as integers, which a vocabulary takes as its own ids.
        tag_place: Where its file had the tags, as a value of `tags=`.
        tag_map: What the tags were mapped by.
        continues: This is a block whose first document goes on from the block before.
    """

    packed: Packed
    words: list[str]
    document_offsets: Tensor
    tokenizer: Tokenizer | None = None
    holds_ids: bool = False
    tag_place: str | int | None = None
    tag_map: dict[str, str] | None = None
    continues: bool = False

    @staticmethod
    def read(
        path: Any,
        tokenizer: TokenizerSource = None,
        encoding: str = "utf-8",
        *,
        column: str | None = None,
        tags: str | int | None = None,
        tag_map: PathLike | Mapping[str, str] | None = None,
    ) -> "Corpus":
        """Read files or a table. A file is a document, as is a row or a CoNLL-U `newdoc`.

        Args:
            path: `TextFiles` or the paths that it takes, or a table or dataset.
            tokenizer: How to cut untagged text.
            encoding: Of the files.
            column: That of the text in a table; by default `text`, or the only one.
            tags: Where the tags are: `upos`, `xpos` or `upos+feats` in CoNLL-U; `word/TAG` or
                `word_TAG`; a column's number, or `pos`, `chunk` or `ner`; or `auto`, which goes by
                the look of the file. By default the text has none, and CoNLL-U gives its words.
            tag_map: See `map_tags`.
        """
        from seqprob.data.sources import TagRequest, as_corpus
        from seqprob.data.tables import Table, is_table
        from seqprob.data.text_files import TextFiles

        if is_table(path) and not isinstance(path, Mapping):
            path = Table(path, column)
        elif not isinstance(path, TextFiles | Mapping):
            path = TextFiles(path, encoding, column)
        request = None if tags is None else TagRequest(tags)
        return as_corpus(path, Tokenizer.of(tokenizer), tags=request).map_tags(tag_map)

    @staticmethod
    def from_sentences(sentences: Iterable[Any], tokenizer: TokenizerSource = None) -> "Corpus":
        """One sentence for each string, token list, id list or list of `(word, tag)`."""
        from seqprob.data.encoding import encode_sentences

        return encode_sentences(sentences, Tokenizer.of(tokenizer))

    @staticmethod
    def concatenate(parts: Sequence["Corpus"]) -> "Corpus":
        """One corpus that holds the documents of all the parts, joined where one `continues`."""
        if len(parts) == 1:
            return parts[0]
        filled = [part for part in parts if part.token_count] or parts
        if len({(part.tags is None, part.holds_ids) for part in filled}) > 1:
            raise ValueError("tagged sentences, untagged sentences and ids cannot be mixed")
        word_maps, words = merge_lists([part.words for part in parts])
        tag_maps, tag_names = merge_lists([part.packed.tag_names for part in parts])
        renumbered = [
            Packed(
                memory.gather(word_map, part.ids),
                part.offsets,
                None if part.tags is None else tag_map[part.tags],
                tuple(tag_names),
            )
            for part, word_map, tag_map in zip(parts, word_maps, tag_maps, strict=True)
        ]
        edges = offsets_of(torch.tensor(list(map(len, parts))))
        starts = [
            part.document_offsets[int(part.continues and number > 0) : -1] + edges[number]
            for number, part in enumerate(parts)
        ]
        return replace(
            filled[0],
            packed=Packed.concatenate(renumbered),
            words=words,
            document_offsets=torch.cat([*starts, edges[-1:]]),
            continues=parts[0].continues,
        )

    @property
    def ids(self) -> Tensor:
        return self.packed.ids

    @property
    def offsets(self) -> Tensor:
        return self.packed.offsets

    @property
    def tags(self) -> Tensor | None:
        return self.packed.tags

    @property
    def token_count(self) -> int:
        return len(self.ids)

    def __len__(self) -> int:
        return len(self.packed)

    @overload
    def __getitem__(self, index: int) -> list[Any]: ...

    @overload
    def __getitem__(self, index: slice) -> Self: ...

    def __getitem__(self, index: int | slice) -> list[Any] | Self:
        """A sentence's tokens, or a slice as a corpus that keeps its documents and all words."""
        if isinstance(index, slice):
            return self._slice(range(len(self))[index])
        index = range(len(self))[operator.index(index)]
        return self._tokens(slice(*self.offsets[index : index + 2].tolist()))

    def _tokens(self, span: slice) -> list[Any]:
        words = list(map(self.words.__getitem__, self.ids[span].tolist()))
        if self.tags is None:
            return list(map(int, words)) if self.holds_ids else words
        tags = map(self.packed.tag_names.__getitem__, self.tags[span].tolist())
        return list(zip(words, tags, strict=True))

    def _slice(self, chosen: range) -> Self:
        if chosen.step == 1 and chosen:  # a view, at a cost that does not grow with the rest
            offsets = self.offsets[chosen.start : chosen.stop + 1]
            tokens = slice(int(offsets[0]), int(offsets[-1]))
            packed = self.packed.take_tokens(tokens, offsets - offsets[0])
            ends = torch.tensor([chosen.start, chosen.stop - 1])
            first, last = torch.searchsorted(self.document_offsets, ends, right=True).tolist()
            inner = self.document_offsets[first:last] - chosen.start
        else:
            sentences = torch.arange(len(chosen)) * chosen.step + chosen.start
            packed = self.packed.select(sentences)
            documents = torch.searchsorted(self.document_offsets, sentences, right=True)
            inner = documents.diff().nonzero()[:, 0] + 1
        edges = torch.cat([inner.new_zeros(1), inner, inner.new_tensor([len(chosen)])])
        return replace(self, packed=packed, document_offsets=edges, continues=False)

    def __iter__(self) -> Iterator[list[Any]]:
        for begin, end in weighted_ranges(self.offsets.numpy(), _TOKENS_AT_ONCE):
            offsets = self.offsets[begin : end + 1]
            tokens = self._tokens(slice(int(offsets[0]), int(offsets[-1])))
            yield from split_list(tokens, offsets - offsets[0])

    def __repr__(self) -> str:
        return f"Corpus({len(self):,} sentences, {self.token_count:,} tokens)"

    def word_counts(self) -> Tensor:
        """`[len(words)]`: how often each occurs."""
        return torch.bincount(self.ids, minlength=len(self.words))

    def map_tags(self, tag_map: PathLike | Mapping[str, str] | None) -> Self:
        """The same sentences in another tag set.

        Args:
            tag_map: `universal`, from the Penn Treebank's tags to the twelve of Petrov et al.
                (2012); a mapping; or a file with a tag and its new name on each line.
        """
        if tag_map is None:
            return self
        from seqprob.data.tagged import resolve_tag_map

        table, names = resolve_tag_map(tag_map), self.packed.tag_names
        tags = self.packed.require_tags()
        if missing := [name for name in names if name not in table]:
            raise ValueError(f"the tag map lacks {', '.join(map(repr, missing[:20]))}")
        merged, new_names = number_distinct(list(map(table.__getitem__, names)))
        if self.tag_map is not None:
            table |= {old: table[new] for old, new in self.tag_map.items() if new in table}
        return replace(self.with_tags(merged[tags], new_names), tag_map=table)

    def with_tags(self, tags: Tensor, names: Sequence[str]) -> Self:
        """The same sentences with `tags[N]`, which index `names`."""
        return replace(self, packed=replace(self.packed, tags=tags, tag_names=tuple(names)))

    def write(self, path: PathLike, tags: str | int | None = None) -> None:
        """Write tagged sentences in UTF-8, compressed as the name says.

        Args:
            path: The file.
            tags: As for `read`. By default UPOS in a `.conllu` file, and otherwise `word/TAG`.
        """
        from seqprob.data.tagged import named_layout

        if tags is None:
            tags = "upos" if inner_extension(path) == ".conllu" else "word/TAG"
        text = named_layout(tags).write(self)
        with atomic_output(path) as file:
            file.write(text.encode())

    def as_one_document(self) -> Self:
        return replace(self, document_offsets=torch.tensor([0, len(self)]))

    def without_blanks(self) -> Self:
        """The sentences that have tokens, and the documents that have such sentences."""
        packed, edges = self.packed, self.document_offsets
        if not (filled := packed.lengths > 0).all():
            packed = replace(packed, offsets=self.offsets.unique_consecutive())
            edges = offsets_of(filled)[edges]
        elif (edges.diff() > 0).all():
            return self
        continues = self.continues and not (len(packed) and edges[1] == 0)
        edges = edges.unique_consecutive() if len(packed) else edges.new_zeros(2)
        return replace(self, packed=packed, document_offsets=edges, continues=continues)

    def wrapped(self, width: int = 1000) -> Self:
        """With long sentences cut every `width` tokens, so that one line can be `split`."""
        packed = replace(self.packed, documents=torch.arange(len(self))).wrapped(width)
        edges = torch.searchsorted(cast(Tensor, packed.documents), self.document_offsets)
        return replace(self, packed=replace(packed, documents=None), document_offsets=edges)

    def split(self, fraction: float) -> tuple[Self, Self]:
        """(the rest, about `fraction` of the sentences), cut by documents or in long blocks."""
        held = held_out_mask(self.document_offsets, fraction)
        return self._keep(~held), self._keep(held)

    def _keep(self, mask: Tensor) -> Self:
        """The marked sentences. A gap ends a document."""
        cuts = torch.cat([self.document_offsets, (~mask).nonzero()[:, 0]])
        packed = self.packed.select(mask.nonzero()[:, 0])
        return replace(self, packed=packed, document_offsets=offsets_of(mask)[cuts].unique())


def merge_lists(lists: Sequence[Sequence[str]]) -> tuple[tuple[Tensor, ...], list[str]]:
    """For each list, its entries' places in the union; and the union."""
    ids, union = number_distinct(list(chain.from_iterable(lists)))
    return ids.split([len(entries) for entries in lists]), union
