"""Finding words in a list, one at a time or by the hundred thousand."""

from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.runtime.startup import kernel_pays

if TYPE_CHECKING:
    from seqprob.data.spans import SpanIndex, Spans

# A dict waits for memory at every word. The kernel overlaps those waits, which pays on long lists.
_KERNEL_WORDS = 1 << 11


class WordIndex:
    """The place of each of some distinct words. The tables are built on first use."""

    def __init__(self, words: list[str]) -> None:
        self.words = words

    def __reduce__(self) -> tuple[Any, ...]:
        return WordIndex, (self.words,)

    @cached_property
    def places(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words)), strict=True))

    @cached_property
    def _spans(self) -> "SpanIndex | None":
        from seqprob.data.spans import SpanIndex

        spans = _as_spans(self.words)
        return None if spans is None else SpanIndex(spans)

    def find(self, words: list[str], default: int) -> np.ndarray:
        """Int32 places, with `default` for the words that are not listed."""
        many = len(words) >= _KERNEL_WORDS and kernel_pays(2e-7 * len(words))
        if many and self._spans and (spans := _as_spans(words)):
            places = self._spans.find(spans)
            return np.where(places < 0, np.int32(default), places)
        return np.fromiter(map(self.places.get, words, repeat(default)), np.int32, len(words))


def _as_spans(words: list[str]) -> "Spans | None":
    """None if a word is empty or holds white space, and so is no single field."""
    from seqprob.data.spans import Spans

    text = "\n".join([*words, ""]).encode(errors="surrogatepass")
    spans, offsets = Spans.cut(text)
    whole = len(spans) == len(words) == len(offsets) - 1
    return spans if whole and np.diff(spans.bounds).sum() + len(words) == len(text) else None
