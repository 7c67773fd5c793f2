"""A corpus that is read once and kept as ids: in memory if it is small, and else on disk."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import torch

from seqprob.data import Corpus, CorpusSource, Packed, Tokenizer, Vocabulary, pending_blocks
from seqprob.data.blocks import PendingBlock
from seqprob.models.ngram.excerpts import Excerpts
from seqprob.models.ngram.partitioned.plan import Plan
from seqprob.models.ngram.partitioned.words import BOS_NUMBER, EOS_NUMBER, FIRST_NUMBER, Words
from seqprob.runtime import ranks
from seqprob.runtime.progress import progress
from seqprob.runtime.scratch import DiskVector, Scratch
from seqprob.runtime.threads import parallel_stream


class _Block(NamedTuple):
    number: int
    content: PendingBlock | Packed
    opens: bool
    """Whether it starts with a new sentence."""
    closes: bool
    outsize: bool


class Text:
    """The sentences end to end, each between `<s>` and `</s>`. The ranks hold its blocks in turn.

    Args:
        source: The corpus.
        words: A vocabulary, or what cuts the text if that is to give one.
        plan: How much to read at once.
        scratch: For what does not stay in memory.
        min_count: See `Vocabulary.fit`.
        max_size: Likewise.

    Attributes:
        vocabulary: Of the ids.
        length: In tokens, the markers among them.
    """

    def __init__(
        self,
        source: CorpusSource | Packed,
        words: Vocabulary | Tokenizer,
        plan: Plan,
        scratch: Scratch,
        min_count: int = 1,
        max_size: int | None = None,
    ) -> None:
        self._scratch, self._room = scratch, plan.tokens_in_memory()
        self._held: list[np.ndarray] = []
        self._stored: DiskVector | None = None
        self._ids: np.ndarray | None = None  # of the provisional numbers
        self._fixed = words if isinstance(words, Vocabulary) else None
        tokenizer = words.tokenizer if isinstance(words, Vocabulary) else words
        found, sizes = Words(tokenizer, plan), []
        blocks = ranks.share(self._blocks(source, tokenizer, plan))
        encoded = chain.from_iterable(
            (map if outsize else parallel_stream)(self._encode, run)
            for outsize, run in groupby(blocks, attrgetter("outsize"))
        )
        with progress("Reading") as advance:
            for number, stream, listed in encoded:
                self._keep(found.number(number, *listed).take(stream) if listed else stream)
                sizes.append((number, len(stream)))
                advance(1)
        table = np.array([(0, 0), *sorted(row for own in ranks.gather(sizes) for row in own)])
        self._starts = table[:, 1].cumsum()
        self.length = int(self._starts[-1])
        if not self.length:
            raise ValueError(f"{getattr(source, 'name', 'the corpus')} is empty: it holds no words")
        own_lengths = table[1:, 1] * (table[1:, 0] % ranks.world_size() == ranks.rank())
        self._own_starts = np.append(0, own_lengths.cumsum())
        if self._fixed is None:
            self.vocabulary, self._ids = found.finish(min_count, max_size)
        else:
            self.vocabulary = self._fixed

    def _blocks(
        self, source: CorpusSource | Packed, tokenizer: Tokenizer, plan: Plan
    ) -> Iterator[_Block]:
        size, number, total, opens = plan.block_size(tokenizer), 0, 0, True
        contents: Iterable[PendingBlock | Packed] = (
            source.pieces(size // 4)
            if isinstance(source, Packed)
            else pending_blocks(source, tokenizer, block_size=size, cut_lines=True)
        )
        for content in contents:
            if isinstance(content, Packed):
                closes, weight = True, content.event_count
            else:
                closes, weight = not content.unfinished, content.size
                plan.check_block(weight, tokenizer)
            yield _Block(number, content, opens, closes, plan.is_outsize(weight, tokenizer))
            number, opens, total = number + 1, closes, total + weight
        ranks.require_same(total)

    def _encode(self, block: _Block) -> tuple[int, np.ndarray, tuple[Corpus, np.ndarray] | None]:
        """Its number and tokens; without a vocabulary, its words and counts."""
        text = block.content if isinstance(block.content, Packed) else block.content.read()
        if self._fixed is not None:
            packed = text if isinstance(text, Packed) else self._fixed.encode(text)
            stream, listed = (
                packed.stream(self._fixed.bos_id, self._fixed.eos_id).cpu().numpy(),
                None,
            )
        else:
            assert isinstance(text, Corpus)
            markers = BOS_NUMBER - FIRST_NUMBER, EOS_NUMBER - FIRST_NUMBER
            stream = text.packed.stream(*markers).numpy() + FIRST_NUMBER
            listed = text, np.bincount(text.ids.numpy(), minlength=len(text.words))
        stream = stream[(not block.opens) : len(stream) - (not block.closes)]
        return block.number, stream, listed

    def _keep(self, stream: np.ndarray) -> None:
        self._held.append(stream)
        self._room -= len(stream)
        if self._room < 0:
            self.spill()

    def spill(self) -> None:
        """Move the ids to disk."""
        if self._stored is None:
            self._stored = self._scratch.vector(np.int32)
        for stream in self._held:
            self._stored.append(stream)
        self._held.clear()

    def close(self) -> None:
        self._held.clear()
        if self._stored is not None:
            self._stored.close()

    def read(self, start: int, stop: int) -> np.ndarray:
        """Int32 ids. All ranks call this together, and each may ask for another stretch."""
        stop = min(stop, self.length)
        asked = ranks.gather((start, stop))
        sent = [torch.from_numpy(self._own(*span)) for span in asked]
        if len(sent) == 1:
            return sent[0].numpy()
        received = [part.numpy() for part in ranks.exchange(sent)]
        pieces = [np.zeros(0, np.int32)]
        sizes = np.diff(self._starts.clip(start, stop))
        for block in sizes.nonzero()[0]:
            sender = block % len(received)
            piece, received[sender] = np.split(received[sender], [sizes[block]])
            pieces.append(piece)
        return np.concatenate(pieces)

    def _own(self, start: int, stop: int) -> np.ndarray:
        """This rank's tokens among those of a stretch."""
        own_sizes = np.diff(self._own_starts)
        begin, end = (
            int((at - self._starts[:-1]).clip(0, own_sizes).sum()) for at in (start, stop)
        )
        if self._stored is not None:
            stream = self._stored.read(begin, end)
        else:
            held = zip(self._held, self._own_starts[:-1].tolist(), strict=False)
            pieces = [ids[max(begin - at, 0) : max(end - at, 0)] for ids, at in held]
            stream = np.concatenate([np.zeros(0, np.int32), *pieces])
        if self._ids is not None:
            for piece in np.array_split(stream, len(stream) // 2**16 + 1):
                piece[:] = self._ids.take(piece)
        return stream

    def excerpt(self, start: int, stop: int) -> Excerpts:
        """`read`, for tuning."""
        return Excerpts.whole(torch.from_numpy(self.read(start, stop)), self.vocabulary.bos_id)
