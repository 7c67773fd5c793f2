"""How often each word has each tag."""

from typing import NamedTuple

import torch
from torch import Tensor

from seqprob.data.packed import Packed
from seqprob.ops.segments import offsets_of, owners


class TagCounts(NamedTuple):
    """The P pairs of a word and a tag that a text holds, by word, with the commonest tag first.

    Between tags that are equally common, the one that the word had first wins.
    """

    first: Tensor
    """`[V + 1]`, int64: word w has the pairs `first[w]:first[w + 1]`."""
    tags: Tensor
    """`[P]`, int32."""
    counts: Tensor
    """`[P]`, int64."""

    @classmethod
    def of(cls, sentences: Packed, size: int) -> "TagCounts":
        """Count tagged sentences whose ids are below `size`."""
        tag_count, device = len(sentences.tag_names), sentences.ids.device
        keys = sentences.ids.long() * tag_count + sentences.require_tags()
        keys, positions = keys.sort(stable=True)
        pairs, counts = keys.unique_consecutive(return_counts=True)
        order = positions[offsets_of(counts)[:-1]].argsort()
        order = order[counts[order].argsort(descending=True, stable=True)]
        words, ranks = (pairs[order] // tag_count).sort(stable=True)
        first = torch.searchsorted(words, torch.arange(size + 1, device=device))
        return cls(first, (pairs[order[ranks]] % tag_count).int(), counts[order[ranks]])

    def words(self) -> Tensor:
        """`[P]`: each pair's word."""
        return owners(self.first.diff())

    def word_totals(self) -> Tensor:
        """`[V]`: how often each word occurs."""
        return offsets_of(self.counts)[self.first].diff()

    def tag_totals(self, tag_count: int) -> Tensor:
        """`[T]`: how often each tag occurs."""
        return self.counts.new_zeros(tag_count).index_add_(0, self.tags, self.counts)

    def commonest(self, ids: Tensor) -> Tensor:
        """The commonest tag of each of `ids[N]`; for an unseen word, the commonest of all."""
        overall = self.tag_totals(int(self.tags.max()) + 1).argmax().int()
        starts = self.first[ids]
        own = self.tags[starts.clamp(max=len(self.tags) - 1)]
        return own.where(self.first[ids + 1] > starts, overall)

    def check(self, size: int, tag_count: int) -> None:
        """Raise `ValueError` unless these are counts of `size` words and `tag_count` tags."""
        first, tags, counts = self
        types = tuple(part.dtype for part in self) == (torch.int64, torch.int32, torch.int64)
        if not (
            types and first.shape == (size + 1,) and tags.shape == counts.shape == (first[-1],)
        ):
            raise ValueError("the counts of tags do not fit the vocabulary")
        ordered = len(tags) and first[0] == 0 and first.min() >= 0 and first.diff().min() >= 0
        if not (ordered and counts.min() > 0 and 0 <= tags.min() <= tags.max() < tag_count):
            raise ValueError("the counts of tags are out of range")
