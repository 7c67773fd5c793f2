"""Spelling correction in context, by the noisy channel (Mays et al. 1991)."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import overload

import regex
import torch
from torch import Tensor

from seqprob.contracts.inference import inference
from seqprob.contracts.language_model import LanguageModel
from seqprob.data import CorpusSource, Packed, Tokenizer, as_corpus
from seqprob.data.corpus import number_distinct
from seqprob.decoding import lattices, typos
from seqprob.decoding.lexicon import WORD
from seqprob.decoding.proposals import CHUNK, FLOOR, Proposals, Proposer
from seqprob.decoding.stepping import check_model
from seqprob.decoding.tokens import as_texts
from seqprob.evaluation.scoring import single_spaced
from seqprob.ops.segments import best_first_by_group, offsets_of, owners, ranges
from seqprob.runtime.checks import check_integer, check_number

_CHUNKS = re.compile(r"([^\s\ufeff]+)")
_JOINS = re.compile(r"(-{2,}|\.{3,}|[—…]+)")
_NO_PROSE = re.compile(r"^[-.]|[\d/\\@=_]")  # an option, a path, an address or code
_MARGIN = 10.0  # nats behind the best, at which a hypothesis is dropped


@dataclass(frozen=True)
class CorrectionReport:
    """What a corrector did to a text with seeded typos.

    Attributes:
        words: The chunks between spaces that are words, with or without punctuation.
        typos: How many of those were misspelled.
        fixed: The fraction of the typos that were put right.
        spoiled: The fraction of the other words that were changed.
        errors_left: The fraction of all words that are wrong afterwards.
    """

    words: int
    typos: int
    fixed: float
    spoiled: float
    errors_left: float


class Corrector:
    """Replaces words so as to maximise P(sentence) P(typed text | sentence). A line is a sentence.

    Case, punctuation, spacing and blank lines stay as they are. So do numbers, addresses and words
    in mixed case.

    Args:
        model: Any language model.
        words: A corpus or a word list, as `fit` takes it, whose words may be chosen. By default
            they are the model's words. For a subword model they are the tokens that can be words,
            and for a character model any string within one edit.
        error_rate: The fraction of words that are expected to be misspelled.
        candidates: The most alternatives to try for a word. They lie within one edit of it, or
            within two of a long unknown word.
        beam: The most hypotheses kept at each word.
        context: Whether to use it. Without, each word is corrected alone: the unigram corrector.
    """

    def __init__(
        self,
        model: LanguageModel,
        words: CorpusSource | None = None,
        *,
        error_rate: float = 0.02,
        candidates: int = 8,
        beam: int = 8,
        context: bool = True,
    ) -> None:
        check_model(model)
        check_number("error_rate", error_rate, 0, 1)
        check_integer("candidates", candidates, 1)
        check_integer("beam", beam, 1)
        self.model, self.beam, self.context = model, beam, context
        listed = None if words is None else _words_of(words)
        self._proposer = inference(Proposer)(model, listed, error_rate, candidates)

    @overload
    def correct(self, text: str) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def correct(self, text: Sequence[str]) -> list[str]: ...
    def correct(self, text: str | Sequence[str]) -> str | list[str]:
        """The corrected text, of any number of lines; or for several texts, a list."""
        texts = [list(map(_split, one.split("\n"))) for one in as_texts("text", text)]
        lines = list(chain.from_iterable(texts))
        chosen = _choose(self.model, self, [line[1::2] for line in lines])
        for line, chunks in zip(lines, chosen, strict=True):
            line[1::2] = chunks
        results = ["\n".join(map("".join, one)) for one in texts]
        return results[0] if isinstance(text, str) else results

    def measure(self, corpus: CorpusSource, rate: float = 0.05, seed: int = 0) -> CorrectionReport:
        """Misspell a fraction `rate` of a right text's words by one edit each, and correct it.

        Args:
            corpus: The right text.
            rate: Of the words with two letters or more.
            seed: The same text and seed give the same typos, whatever the corrector.
        """
        check_number("rate", rate, 0, 1)
        check_integer("seed", seed, 0)
        right = [_split(line)[1::2] for line in single_spaced(as_corpus(corpus, Tokenizer()))]
        letters = Counter(filter(str.islower, "".join(chain.from_iterable(right))))
        draw, alphabet = random.Random(seed), "".join(sorted(dict(letters.most_common(26))))

        def typed(chunk: str) -> str:
            part = CHUNK.fullmatch(chunk)
            if not part or len(part[2]) < 2 or draw.random() >= rate:
                return chunk
            return part[1] + typos.misspell(part[2], draw, alphabet or part[2]) + part[3]

        noisy = [list(map(typed, line)) for line in right]
        columns = map(chain.from_iterable, (right, noisy, _choose(self.model, self, noisy)))
        tally = Counter(
            (a != b, a != c) for a, b, c in zip(*columns, strict=True) if CHUNK.fullmatch(a)
        )
        if not (words := tally.total()):
            raise ValueError("the corpus is empty: it holds no words")
        made = tally[True, False] + tally[True, True]
        return CorrectionReport(
            words,
            made,
            tally[True, False] / max(made, 1),
            tally[False, True] / max(words - made, 1),
            (tally[True, True] + tally[False, True]) / words,
        )


def _split(line: str) -> list[str]:
    """Gaps and chunks in turn. A dash or an ellipsis parts words as a space does."""
    parts = _CHUNKS.split(line)
    if not _JOINS.search(line):
        return parts
    result = parts[:1]
    for chunk, gap in zip(parts[1::2], parts[2::2], strict=True):
        for piece in filter(None, [chunk] if _NO_PROSE.search(chunk) else _JOINS.split(chunk)):
            result += piece, ""
        result[-1] = gap
    return result


def _words_of(corpus: CorpusSource) -> Iterable[str]:
    return regex.findall(WORD, " ".join(as_corpus(corpus, Tokenizer()).words))


@inference
def _choose(model: LanguageModel, corrector: Corrector, lines: list[list[str]]) -> list[list[str]]:
    """The best chunks for each line's. Candidates are found once for each distinct chunk."""
    filled, proposer = [line for line in lines if line], corrector._proposer
    if not filled:
        return lines
    offsets = offsets_of(torch.tensor(list(map(len, filled))))
    rows, chunks = number_distinct(list(chain.from_iterable(filled)))
    proposals = proposer(chunks)
    sizes = proposals.first.diff()[rows]
    places = ranges(proposals.first[rows], sizes)  # of each position's candidates
    if corrector.context:
        choices = _choices(model, proposer, proposals, offsets, sizes, places)
        paths = lattices.search(model, choices, corrector.beam, margin=_MARGIN, floor=FLOOR).paths
        chosen = places[paths.cpu()]
    else:
        scores = proposals.scores + proposer.priors(proposals.tokens)
        order = best_first_by_group(scores, owners(proposals.first.diff()))
        chosen = order[proposals.first[rows]]
    texts = map(proposals.texts.__getitem__, chosen.tolist())
    return [list(islice(texts, len(line))) for line in lines]


def _choices(
    model: LanguageModel,
    proposer: Proposer,
    proposals: Proposals,
    offsets: Tensor,
    sizes: Tensor,
    places: Tensor,
) -> lattices.Choices:
    first, tokens, runs = offsets_of(sizes), proposals.tokens, places.clone()
    if not proposer.text.whole_words:  # no space comes before a line's first word
        opening = ranges(first[offsets[:-1]], sizes[offsets[:-1]])
        texts = list(map(proposals.texts.__getitem__, places[opening].tolist()))
        runs[opening] = len(tokens) + torch.arange(len(texts))
        spaceless = proposer.text.encode(texts, first=True)
        tokens = Packed.concatenate([tokens, Packed(spaceless.ids, spaceless.offsets)])
    device = model.device
    scores = proposals.scores[places].to(device)
    return lattices.Choices(
        offsets.to(device), first.to(device), scores, tokens.select(runs).to(device)
    )
