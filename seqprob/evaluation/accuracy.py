"""The one evaluator for every tagger."""

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from seqprob.contracts.inference import inference
from seqprob.contracts.tagger import Tagger
from seqprob.data import Corpus, CorpusSource, pending_blocks
from seqprob.data.blocks import PendingBlock
from seqprob.data.corpus import merge_lists
from seqprob.data.sources import TagRequest
from seqprob.evaluation.tag_spans import are_span_tags, span_counts
from seqprob.ops.segments import offsets_of
from seqprob.runtime import ranks
from seqprob.runtime.progress import progress
from seqprob.runtime.threads import parallel_stream

_BLOCK_BYTES = 1 << 21
# The report's fields for the last two rows of `_tallies`.
_SHARES = (
    *("accuracy", "known", "unknown", "ambiguous", "sentence_accuracy"),
    *("baseline", "baseline_known", "baseline_unknown", "baseline_ambiguous"),
    "baseline_sentence_accuracy",
)


class Confusion(NamedTuple):
    gold: str
    predicted: str
    tokens: int


@dataclass(frozen=True)
class AccuracyReport:
    """Shares of tokens with the right tag, as fractions. A share of no tokens is NaN."""

    accuracy: float
    known: float
    """On words of the training text."""
    unknown: float
    ambiguous: float
    """On words that had several tags in the training text."""
    sentence_accuracy: float
    """The share of sentences without an error."""
    baseline: float
    """The accuracy of giving each word its commonest tag. The next four are of that too."""
    baseline_known: float
    baseline_unknown: float
    baseline_ambiguous: float
    baseline_sentence_accuracy: float
    tokens: int
    unknown_tokens: int
    ambiguous_tokens: int
    sentences: int
    span_precision: float | None
    """Over whole spans, as conlleval counts them; None unless the tags are like `B-NP`."""
    span_recall: float | None
    span_f1: float | None
    confusions: list[Confusion]
    """Every kind of error, the commonest first."""


@inference
def accuracy(
    tagger: Tagger, corpus: CorpusSource, *, tags: str | int = "auto", encoding: str = "utf-8"
) -> AccuracyReport:
    """Tag a corpus, block by block, and compare the result with its own tags.

    Under `distributed()` the ranks share the blocks, and all get the whole report.

    Args:
        tagger: A fitted tagger.
        corpus: A path, a tagged `Corpus`, or lists of `(word, tag)`.
        tags: Where a file's tags are, as for `Corpus.read`; by default, as in the training file.
        encoding: Of the file.
    """
    totals, spans = torch.zeros(3, 5, dtype=torch.int64), torch.zeros(3, dtype=torch.int64)
    confusions: Counter[tuple[str, str]] = Counter()
    has_spans, foreign = are_span_tags(tagger.tag_names), 0
    with progress("Tagging") as advance:
        for block in _own_blocks(tagger, corpus, tags, encoding):
            (_, own), names = merge_lists([tagger.tag_names, block.packed.tag_names])
            gold = own[block.packed.require_tags()]
            with ranks.alone():
                predicted = tagger.best_tags(block).cpu()
            totals += _tallies(tagger, block, gold, predicted)
            foreign += int((gold >= len(tagger.tag_names)).sum())
            errors = (gold.long() * len(names) + predicted)[gold != predicted]
            for pair, count in torch.stack(errors.unique(return_counts=True), 1).tolist():
                confusions[names[pair // len(names)], names[pair % len(names)]] += count
            if has_spans:
                spans += span_counts(gold, predicted, block.offsets, names)
            advance(block.token_count)
    totals, spans, foreign = ranks.add_up(totals), ranks.add_up(spans), sum(ranks.gather(foreign))
    confusions = sum(ranks.gather(confusions), Counter())
    tokens, _, unknown, ambiguous, sentences = totals[0].tolist()
    if not tokens:
        raise ValueError("the corpus is empty: it holds no words")
    if foreign > tokens / 2:
        warnings.warn(
            f"{foreign / tokens:.0%} of the tokens have a tag that the tagger never learned; "
            "choose the right column with --tags (in Python, tags=)",
            stacklevel=3,
        )
    right, found, real = spans.tolist()
    commonest_first = sorted(confusions, key=lambda pair: (-confusions[pair], pair))
    shares = (totals[1:].double() / totals[0]).flatten().tolist()
    return AccuracyReport(
        **dict(zip(_SHARES, shares, strict=True)),
        tokens=tokens,
        unknown_tokens=unknown,
        ambiguous_tokens=ambiguous,
        sentences=sentences,
        span_precision=right / max(found, 1) if has_spans else None,
        span_recall=right / max(real, 1) if has_spans else None,
        span_f1=2 * right / max(found + real, 1) if has_spans else None,
        confusions=[Confusion(*pair, confusions[pair]) for pair in commonest_first],
    )


def _own_blocks(
    tagger: Tagger, source: CorpusSource, tags: str | int, encoding: str
) -> Iterator[Corpus]:
    """This rank's share of the tagged text. It parses no other."""
    tokenizer, request = tagger.vocabulary.tokenizer, TagRequest(tags, tagger.tag_place)
    size = 0

    def measured(block: PendingBlock) -> PendingBlock:
        nonlocal size
        size += block.size
        return block

    pending = pending_blocks(source, tokenizer, encoding, request, block_size=_BLOCK_BYTES)
    for block in parallel_stream(PendingBlock.read, ranks.share(map(measured, pending))):
        if block.token_count:
            yield tagger.as_gold(block)
    ranks.require_same(size)


def _tallies(tagger: Tagger, block: Corpus, gold: Tensor, predicted: Tensor) -> Tensor:
    """`[3, 5]`: the sizes of the report's five groups, the tagger's hits, and the baseline's."""
    ids, counts = tagger.word_ids(block), tagger.tag_counts
    variety = counts.first.diff()[ids].masked_fill(ids == tagger.vocabulary.unk_id, 0)
    variety, baseline = variety.cpu()[block.ids], counts.commonest(ids).cpu()[block.ids]
    hits = gold == torch.stack([gold, predicted, baseline])
    groups = (variety >= 0, variety > 0, variety == 0, variety > 1)
    flawless = torch.stack([offsets_of(~row)[block.offsets].diff() == 0 for row in hits])
    return torch.stack([*((hits & group).sum(1) for group in groups), flawless.sum(1)], 1)
