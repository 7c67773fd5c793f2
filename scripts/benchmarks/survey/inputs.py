"""The texts of the survey, and everything that a job can ask for by name."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import torch

import seqprob as sp
from seqprob.data import Packed

from ..harness import Setup

TEXTS = {
    "brown": 10**6,
    "mixed": 10**7,
    "script": 10**6,
    "characters": 10**6,
    "one-line": 10**6,
    "one-word": 10**6,
}
"""The most words of each."""

FEW_STEPS: dict[str, Any] = {"epochs": 1, "width": 32, "trainer": {"max_steps": 3}}
MODELS: dict[str, Callable[..., Any]] = {
    "ngram": lambda **text: sp.NGramLM(5, **text),
    "cache": sp.CacheLM,
    "classes": lambda **text: sp.ClassLM(64, sweeps=2, **text),
    "hmm": lambda **text: sp.HMM(16, iterations=2, **text),
    "lstm": lambda **text: sp.NeuralLM("lstm", **FEW_STEPS, **text),
    "transformer": lambda **text: sp.NeuralLM("transformer", **FEW_STEPS, **text),
    "mixture": lambda **text: sp.MixtureLM([sp.NGramLM(), sp.CacheLM()], **text),
    "tagger": sp.HMMTagger,
    "unigram": sp.UnigramTagger,
    "crf": lambda **text: sp.CRFTagger(**FEW_STEPS, **text),
}
TAGGERS = ("tagger", "unigram", "crf")

_TRAINING_WORDS = 10**5
_LATIN = "abcdefghijklmnopqrstuvwxyz"
_DEVANAGARI = str.maketrans(_LATIN + _LATIN.upper(), "ाबचदेफगहिजकलमनोपखरसतुवभशयझ" * 2)


class NotApplicableError(Exception):
    """The text lacks something that the job needs."""


@dataclass
class Inputs:
    """The first words of a text. The models are the same at every size: see `model_file`."""

    setup: Setup
    text: str
    size: int
    split: str = "train"

    def __getitem__(self, name: str) -> Any:
        if name in MODELS:
            return sp.load(self.model_file(name))
        if name.removesuffix("_file") in MODELS:
            return self.model_file(name.removesuffix("_file"))
        return getattr(self, name)

    def model_file(self, name: str) -> Path:
        """A model of up to 100,000 other words, in ordinary lines."""
        text = "brown" if self.text.startswith("one-") else self.text
        if not (path := self.setup.scratch / f"{text}.{name}.safetensors").exists():
            other = Inputs(self.setup, text, _TRAINING_WORDS, "valid")
            train = other.tagged if name in TAGGERS else other.path
            MODELS[name](tokenizer=self.tokenizer).fit(train).save(path)
        return path

    # Files

    @property
    def path(self) -> Path:
        return self._file(
            "txt", lambda: (" ".join(word for word, _ in s) for s in self._sentences())
        )

    @property
    def tagged(self) -> Path:
        if self.text in ("mixed", "characters"):
            raise NotApplicableError
        return self._file("tagged", lambda: (" ".join(map("/".join, s)) for s in self._sentences()))

    @property
    def conllu(self) -> Path:
        if not (path := self._name("conllu")).exists():
            self.gold.write(path, "xpos")
        return path

    @property
    def nbest(self) -> Path:
        """The lines as hypotheses, ten to an utterance."""
        rows = enumerate(self.lines)
        return self._file("nbest", lambda: (f"u{n // 10} {-n % 7} {line}" for n, line in rows))

    @property
    def references(self) -> Path:
        rows = enumerate(self.lines[::10])
        return self._file("references", lambda: (f"u{n} {line[::-1]}" for n, line in rows))

    @property
    def own_file(self) -> Path:
        """A 5-gram model of this very text, which grows with it."""
        if not (path := self._name("safetensors")).exists():
            MODELS["ngram"](tokenizer=self.tokenizer).fit_to_file(path, self.path)
        return path

    @property
    def arpa(self) -> Path:
        if not (path := self._name("arpa")).exists():
            self.own.save(path)
        return path

    @property
    def out(self) -> Path:
        """An empty folder."""
        shutil.rmtree(folder := self.setup.scratch / "out", ignore_errors=True)
        folder.mkdir()
        return folder

    # In memory

    @property
    def tokenizer(self) -> str:
        return "characters" if self.text == "characters" else "whitespace"

    @cached_property
    def lines(self) -> list[str]:
        return self.path.read_text(encoding="utf-8").splitlines()

    @property
    def token_lists(self) -> list[list[str]]:
        return list(self.corpus)

    @cached_property
    def corpus(self) -> sp.Corpus:
        return sp.Corpus.read(self.path, self.tokenizer)

    @property
    def gold(self) -> sp.Corpus:
        return sp.Corpus.read(self.tagged, tags="word/TAG")

    @property
    def pairs(self) -> list[list[tuple[str, str]]]:
        return list(self.gold)

    @property
    def own(self) -> sp.NGramLM:
        return sp.load(self.own_file)

    @cached_property
    def counts(self) -> sp.NGramCounts:
        return sp.NGramCounts(self.corpus, 3)

    @property
    def packed(self) -> Packed:
        return self.counts.vocabulary.encode(self.corpus)

    @property
    def counted(self) -> sp.HMM:
        return sp.HMM().fit(self.gold)

    @property
    def scores(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Emissions over 17 states, shaped as the text is on average, and transitions."""
        torch.manual_seed(0)
        rows = len(self.lines)
        return torch.randn(rows, self.size // rows, 17), torch.randn(17, 17)

    def _name(self, extension: str) -> Path:
        return self.setup.scratch / f"{self.text}.{self.split}.{self.size}.{extension}"

    def _file(self, extension: str, lines: Callable[[], Iterator[str]]) -> Path:
        if not (path := self._name(extension)).exists():
            path.write_text("\n".join(lines()) + "\n", encoding="utf-8")
        return path

    def _sentences(self) -> Iterator[list[tuple[str, str]]]:
        if self.text == "one-line":
            return iter([list(chain.from_iterable(self._source()))])
        if self.text == "one-word":
            return ([pair] for pair in chain.from_iterable(self._source()))
        if self.text == "script":
            return ([(word.translate(_DEVANAGARI), tag) for word, tag in s] for s in self._source())
        return self._source()

    def _source(self) -> Iterator[list[tuple[str, str]]]:
        mixed, left = self.text == "mixed", self.size
        path = self.setup.corpus("mixed" if mixed else "brown", self.split)
        with open(path if mixed else path.with_suffix(".tagged"), encoding="utf-8") as file:
            for line in file:
                tokens = line.split()[:left]
                yield [(token, "") if mixed else token.rpartition("/")[::2] for token in tokens]
                if not (left := left - len(tokens)):
                    return
