"""One pass of a fitted model over the test text, which all the figures then come from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from seqprob.contracts import LanguageModel, Tagger
from seqprob.data import Corpus, Packed, Tokenizer
from seqprob.data.corpus import merge_lists
from seqprob.evaluation import AccuracyReport, PerplexityReport, accuracy
from seqprob.evaluation.byte_costs import byte_costs
from seqprob.evaluation.documents import DocumentScore, Register, document_scores
from seqprob.evaluation.perplexity import Tally
from seqprob.evaluation.scoring import Protocol, event_scores, scored_pieces
from seqprob.experiments.fingerprints import words_digest
from seqprob.experiments.fitting import clock
from seqprob.experiments.splits import Splits
from seqprob.ops.segments import offsets_of
from seqprob.runtime.startup import kernel_pays

_QUICK_SECONDS = 0.1
_RETIMED_SECONDS = 3


@dataclass
class Measurement:
    """What a row cost on B sentences of E events, as means over its seeds, on the CPU.

    A language model's costs are in nats. A tagger's are errors, and its events are the words.

    Attributes:
        tokens: The test text as the model saw it; for a tagger, with the tags that it gave.
        costs: `[E]`.
        runs: `[seeds, B]`: each sentence's cost.
        scale: Rows with the same one predict the same events, so their costs compare.
        seconds: Of scoring the encoded text.
        spelling: `[E]`, sparse: the further cost of spelling unknown words.
        bytes: `[B]`.
        orders: `[E]`: the length of the n-gram that matched, if the model has n-grams.
    """

    report: PerplexityReport | AccuracyReport
    tokens: Corpus
    costs: Tensor
    runs: Tensor
    scale: str
    seconds: float
    spelling: Tensor | None = None
    bytes: Tensor | None = None
    orders: Tensor | None = None
    documents: list[DocumentScore] = field(default_factory=list)


def measure_language_model(
    models: Sequence[LanguageModel], splits: Splits, protocol: Protocol
) -> Measurement:
    model, vocabulary = models[0], models[0].vocabulary
    tally = Tally(model, protocol, splits.spelling)
    text = tokens = splits.text("test", vocabulary.tokenizer)
    was = splits.test.tokenizer or splits.tokenizer
    if vocabulary.tokenizer.definition and not was.definition:  # its bytes come from the words
        text = splits.text("test", Tokenizer(nfc=False))
    encoded = vocabulary.encode(tokens).to(model.device)

    kernel_pays(math.inf)  # the speed wanted is that of a long job, with its kernels compiled
    event_scores(model, next(encoded.pieces(100)), protocol)
    began = clock(model.device)
    passes = [list(scored_pieces(each, text, protocol)) for each in models]
    seconds = (clock(model.device) - began) / len(models)
    if seconds < _RETIMED_SECONDS:  # encoding and noise would show
        seconds = _best_time(lambda: event_scores(model, encoded, protocol), model.device)

    pieces = [
        replace(same[0], log_probs=torch.stack([piece.log_probs for piece in same]).mean(0))
        for same in zip(*passes, strict=True)
    ]
    for piece in pieces:
        tally.add(piece)
    charges = [byte_costs(vocabulary, piece, splits.spelling) for piece in pieces]
    costs = -torch.stack([torch.cat([piece.log_probs for piece in run]).cpu() for run in passes])
    if costs.isnan().any():
        raise ValueError("its scores are not numbers")
    orders = model.event_orders(encoded) if splits.train is None else None
    documents = document_scores(pieces, vocabulary.unk_id)
    if splits.test_documents:
        documents = Register(splits.test_documents).place(documents)
    return Measurement(
        tally.report(),
        tokens,
        costs.mean(0).float(),
        torch.stack([encoded.to(costs.device).sum_events(run) for run in costs]),
        _scale(model, encoded),
        seconds,
        torch.cat([charge.spelling for charge in charges]).neg().to_sparse(),
        torch.cat([charge.bytes for charge in charges]),
        None if orders is None else orders.cpu(),
        list(documents),
    )


def measure_tagger(taggers: Sequence[Tagger], splits: Splits) -> Measurement:
    tagger = taggers[0]
    gold = Corpus.concatenate(list(tagger.gold_blocks(splits.test)))
    reports = [accuracy(each, gold) for each in taggers]
    tagged = [each.tag_corpus(gold) for each in taggers]
    errors = []
    for given in tagged:
        (own, right), _ = merge_lists([given.packed.tag_names, gold.packed.tag_names])
        errors.append(own[given.packed.require_tags()] != right[gold.packed.require_tags()])
    means: dict[str, Any] = {
        name: fmean(getattr(report, name) for report in reports)
        for name, value in vars(reports[0]).items()
        if isinstance(value, float)
    }
    return Measurement(
        replace(reports[0], **means),
        tagged[0],
        torch.stack(errors).float().mean(0),
        torch.stack([offsets_of(run)[gold.offsets].diff().double() for run in errors]),
        words_digest(sorted(gold.packed.tag_names)),
        _best_time(lambda: tagger.tag_corpus(gold), tagger.tag_counts.first.device),
    )


def _best_time(run: Callable[[], object], device: torch.device) -> float:
    best, spent = math.inf, 0.0
    for _ in range(3):
        began = clock(device)
        run()
        took = clock(device) - began
        best, spent = min(best, took), spent + took
        if spent > _QUICK_SECONDS:
            break
    return best


def _scale(model: LanguageModel, encoded: Packed) -> str:
    """Equal for the same words in any order, as in an ARPA file, if they cut the text alike."""
    vocabulary = model.vocabulary
    specials = set(vocabulary.special_ids)
    words = sorted(word for id_, word in enumerate(vocabulary.words) if id_ not in specials)
    unknown = (encoded.ids == vocabulary.unk_id).nonzero()[:, 0].tolist()
    cut = [vocabulary.tokenizer.lowercase, encoded.event_count, unknown]
    return words_digest([*words, ascii(cut)])
