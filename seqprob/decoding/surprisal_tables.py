"""The surprisal of each line of a text, or of each token, a block at a time."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from seqprob.contracts.inference import inference
from seqprob.contracts.language_model import LanguageModel, State
from seqprob.data import EOS, Corpus, Packed, TextFiles, text_blocks
from seqprob.data.blocks import BLOCK_SIZE, as_lines
from seqprob.data.encoding import encode_lines
from seqprob.data.file_parts import Reading, file_parts
from seqprob.decoding.stepping import check_model
from seqprob.decoding.tokens import as_texts, token_text
from seqprob.evaluation.scoring import Protocol, check_protocol
from seqprob.ops.segments import offsets_of, repeat
from seqprob.runtime import ranks
from seqprob.runtime.files import PathLike

if TYPE_CHECKING:
    import pyarrow as pa

Result = TypeVar("Result")
LineSource = PathLike | TextFiles | Iterable[str] | Iterable[PathLike]

# A block is a rank's share of the work, so a model that is slow by the token gets small ones.
_BLOCK_BYTES, _SLOW_BLOCK_BYTES = BLOCK_SIZE // 4, BLOCK_SIZE // 64
_LINE_BYTES = 128


@dataclass(frozen=True)
class ScoredLines:
    """L lines, of which B are not blank and have E events in all. Tensors are on the CPU.

    Attributes:
        text: The lines, each ended by a newline.
        first: The number of the first, from 1.
        filled: `[L]`: which are not blank.
        corpus: The B sentences as they are spelled.
        sentences: The same in the model's ids.
        log_probs: `[E]`. Without `eos`, the ends have 0.
    """

    model: LanguageModel
    text: str
    first: int
    filled: Tensor
    corpus: Corpus
    sentences: Packed
    log_probs: Tensor
    bos: bool
    eos: bool

    def line_table(self) -> "pa.Table":
        """A row for each line. A blank one has no tokens, and nulls for its scores."""
        import pyarrow as pa
        import pyarrow.compute as pc

        def by_line(values: Tensor) -> np.ndarray:
            return values.new_zeros(len(self.filled)).masked_scatter_(self.filled, values).numpy()

        sentences, blank = self.sentences, ~self.filled.numpy()
        log_probs, tokens = sentences.sum_events(self.log_probs), sentences.lengths + self.eos
        unknown = offsets_of(sentences.ids == self.model.vocabulary.unk_id)[sentences.offsets]
        lines = pa.array(self.text.split("\n")[:-1], pa.string())
        return pa.table(
            {
                "line": self.first + np.arange(len(blank)),
                "log_prob": pa.array(by_line(log_probs), mask=blank),
                "surprisal": pa.array(by_line(_bits(log_probs)), mask=blank),
                "perplexity": pa.array(by_line((-log_probs / tokens).exp()), mask=blank),
                "tokens": by_line(tokens),
                "oov": by_line(unknown.diff()),
                "text": pc.utf8_trim(lines, " \t"),
            }
        )

    def token_table(self) -> "pa.Table":
        """A row for each token and, with `eos`, for each end. `order` is null without n-grams."""
        import pyarrow as pa

        model, sentences = self.model, self.sentences
        ids, log_probs = sentences.events(model.vocabulary.eos_id), self.log_probs.double()
        orders = inference(type(model).event_orders)(model, sentences.to(model.device), self.bos)
        places = self.corpus.packed.events(len(self.corpus.words)).numpy()
        lines = self.first + self.filled.nonzero()[:, 0]
        table = pa.table(
            {
                "line": repeat(lines, sentences.lengths + 1).numpy(),
                "word": self._word_numbers(ids).numpy(),
                "token": pa.DictionaryArray.from_arrays(places, [*self.corpus.words, EOS]),
                "log_prob": log_probs.numpy(),
                "surprisal": _bits(log_probs).numpy(),
                "order": pa.nulls(len(ids), pa.int64()) if orders is None else orders.cpu().numpy(),
                "unknown": (ids == model.vocabulary.unk_id).numpy(),
            }
        )
        return table if self.eos else table.filter(places < len(self.corpus.words))

    def _word_numbers(self, ids: Tensor) -> Tensor:
        """`[E]`: which word of its line each event belongs to. The end follows the last."""
        text, offsets = token_text(self.model.vocabulary), self.sentences.event_offsets
        opens = torch.ones_like(ids, dtype=torch.bool)
        if not text.whole_words:
            opens = text.opens[ids] | text.closes[ids].roll(1)
            opens[offsets[1:] - 1] = True
        counts = opens.cumsum(0)
        return counts - repeat(counts[offsets[:-1]] - 1, offsets.diff())


def _bits(log_probs: Tensor) -> Tensor:
    return 0 - log_probs / math.log(2)  # and never -0


def surprisal(
    model: LanguageModel,
    source: LineSource,
    per_token: bool = False,
    *,
    protocol: Protocol = "sentence",
    bos: bool = True,
    eos: bool = True,
) -> Iterator["pa.Table"]:
    """Arrow tables with the scores of a text's lines, or tokens, in order and in bounded memory.

    Args:
        model: Any language model.
        source: Files with a sentence on each line, or sentences as strings.
        per_token: Give a row for each token rather than for each line.
        protocol: `stream` carries the model's state through each document.
        bos: Whether each line starts a sentence.
        eos: Whether to count the probability that it ends there.
    """
    render = ScoredLines.token_table if per_token else ScoredLines.line_table
    return map_scored(render, model, source, protocol, bos, eos)


def map_scored(
    render: Callable[[ScoredLines], Result],
    model: LanguageModel,
    source: LineSource,
    protocol: Protocol,
    bos: bool,
    eos: bool,
) -> Iterator[Result]:
    """`render` of each block. Ranks share the blocks, and the first gets all the results."""
    check_model(model)
    check_protocol(protocol)
    if protocol == "stream" and not bos:
        raise ValueError("under the stream protocol every line starts a sentence")
    size = _BLOCK_BYTES if model.sparse else _SLOW_BLOCK_BYTES
    blocks, parts = _read(source, size)
    if protocol == "stream" and model.carries_state:  # each block needs the one before
        return map(render, _streamed(model, parts, eos)) if ranks.is_first() else iter(())

    def work(block: tuple[int, str]) -> Result:
        corpus = encode_lines(block[1], model.vocabulary.tokenizer)
        return render(_score(model, *block, corpus, bos, eos, False, None)[0])

    return ranks.map_in_order(work, _numbered(blocks))


def _read(source: Any, size: int) -> tuple[Iterator[str], Iterator[tuple[list[str], bool]]]:
    """Two ways to read: blocks of lines; or runs of documents, and whether each run continues."""
    if isinstance(source, Iterable) and not isinstance(source, str):
        rest = iter(source)
        first = list(islice(rest, 1))
        source = chain(first, rest)
        if not (first and isinstance(first[0], os.PathLike)):
            batches = iter(lambda: list(islice(source, max(size // _LINE_BYTES, 1))), [])
            blocks = map(_as_block, batches)
            return blocks, (([text], True) for text in blocks)
    files = source if isinstance(source, TextFiles) else TextFiles(source)
    parts: Any = (part for path in files.files for part in file_parts(path, files, Reading(size)))
    return text_blocks(files, block_size=size), ((as_lines(p.load()), p.continues) for p in parts)


def _as_block(sentences: list[str]) -> str:
    """A line for each sentence, in which a line break is a space."""
    return "".join(
        [s.replace("\r", " ").replace("\n", " ") + "\n" for s in as_texts("source", sentences)]
    )


def _numbered(blocks: Iterator[str]) -> Iterator[tuple[int, str]]:
    first = 1
    for text in blocks:
        yield first, text
        first += text.count("\n")


def _streamed(
    model: LanguageModel, parts: Iterable[tuple[list[str], bool]], eos: bool
) -> Iterator[ScoredLines]:
    first, carried = 1, None
    for documents, continues in parts:
        lines = torch.tensor([document.count("\n") for document in documents])
        if not (text := "".join(documents)):
            continue
        corpus = encode_lines(text, model.vocabulary.tokenizer)
        corpus = replace(corpus, document_offsets=offsets_of(lines), continues=continues)
        scored, carried = _score(model, first, text, corpus, True, eos, True, carried)
        first += len(corpus)
        yield scored


@inference
def _score(
    model: LanguageModel,
    first: int,
    text: str,
    corpus: Corpus,
    bos: bool,
    eos: bool,
    stream: bool,
    carried: State | None,
) -> tuple[ScoredLines, State | None]:
    filled, corpus = corpus.packed.lengths > 0, corpus.without_blanks()
    sentences, carried = model.vocabulary.encode(corpus), carried if corpus.continues else None
    if not len(sentences):
        log_probs = torch.zeros(0)
    elif stream:
        log_probs, carried = model.stream_log_probs(sentences.to(model.device), carried)
    else:
        log_probs = model.event_log_probs(sentences.to(model.device), bos)
    log_probs = log_probs.cpu()
    if not eos:
        log_probs = log_probs.index_fill(0, sentences.event_offsets[1:] - 1, 0)
    return ScoredLines(model, text, first, filled, corpus, sentences, log_probs, bos, eos), carried
