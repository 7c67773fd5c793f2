"""The training, validation and test text of an experiment, which all its models share."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from seqprob.contracts import LanguageModel
from seqprob.data import UNK, Corpus, CorpusSource, TextFiles, Tokenizer, Vocabulary, as_corpus
from seqprob.data.sources import TagRequest
from seqprob.data.text_files import as_text_files
from seqprob.data.vocabulary import fixed_vocabulary
from seqprob.evaluation.documents import Register
from seqprob.evaluation.scoring import single_spaced
from seqprob.experiments.options import Options

BUILT_IN_TOKENIZER = Tokenizer("prose", lowercase=True)

_HELD_OUT = 0.05


@dataclass
class Splits:
    """The text as words. A model with other tokens gets the same sentences, cut again.

    Attributes:
        train: None if only saved models are compared, and it was not given. Likewise `valid`.
        tokenizer: That of the shared vocabulary.
        test_documents: From the `Register` that read the test text, if one did.
    """

    options: Options
    tokenizer: Tokenizer
    train: Corpus | None
    valid: Corpus | None
    test: Corpus
    fixed: Vocabulary | None = None
    test_documents: list[tuple[str | None, bool]] = field(default_factory=list)
    _cuts: dict[tuple[str, Tokenizer], Corpus] = field(default_factory=dict)

    def text(self, split: str, tokenizer: Tokenizer) -> Corpus:
        """`train`, `valid` or `test`, in a model's tokens."""
        if (split, tokenizer) not in self._cuts:
            self._cuts[split, tokenizer] = self.cut(getattr(self, split), tokenizer)
        return self._cuts[split, tokenizer]

    def cut(self, words: Corpus, tokenizer: Tokenizer) -> Corpus:
        was = words.tokenizer or self.tokenizer
        if words.holds_ids:
            return words
        if was.cuts_like(tokenizer) or (was.kind, tokenizer.kind) == ("prose", "whitespace"):
            return replace(words, tokenizer=tokenizer)
        if was.kind in ("characters", "subwords"):
            raise ValueError(
                f"the text came cut into {was.kind}, and this model has other tokens; "
                "give the text as a path or as strings"
            )
        tokens = Corpus.from_sentences(single_spaced(words), tokenizer)
        return replace(tokens, document_offsets=words.document_offsets)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The one that the fitted language models share."""
        if self.fixed is not None:
            return self.fixed
        tokenizer, min_count = self.tokenizer, self.options.min_count
        train = self.text("train", tokenizer)
        if min_count is None:
            # Words seen once stand for the unknown ones, unless the text has its own.
            as_given = UNK in tokenizer.normalize(train.words)
            min_count = 1 if as_given or tokenizer.definition or train.holds_ids else 2
        return Vocabulary.fit(train, tokenizer, min_count=min_count, max_size=self.options.max_size)

    @cached_property
    def seen_test_file(self) -> str | None:
        """A test file that is also trained on, as when it lies in the training folder."""
        options = self.options
        train, test = (as_files(text, options) for text in (options.train, options.test))
        if train is None or test is None:
            return None
        seen = set(map(os.path.realpath, train.files))
        return next((path for path in test.files if os.path.realpath(path) in seen), None)

    @cached_property
    def spelling(self) -> LanguageModel | None:
        """What all the rows pay with for unknown words. Without text to learn from, it is flat."""
        from seqprob.models.spelling import fit_spelling

        text = self.train or self.valid
        return None if text is None else fit_spelling(text)


def read_splits(
    options: Options, fits: bool, tags: TagRequest | None, usual: Tokenizer | None
) -> Splits:
    """Read all the text first, so that a bad file stops nothing half-way.

    Args:
        options: The experiment's.
        fits: Whether any model is to be fitted.
        tags: Where the files have tags, if those are wanted.
        usual: The tokenizer to take if neither the options nor the text have one.
    """
    built_in = options.train is None and (fits or options.test is None)
    first = options.test if options.train is None else options.train
    if isinstance(first, Corpus) and options.vocabulary is None:
        usual = first.tokenizer or usual
    tokenizer = chosen_tokenizer(options, BUILT_IN_TOKENIZER if built_in else usual)
    cuts = {"min_count": options.min_count, "max_size": options.max_size}
    fixed = fixed_vocabulary(options.vocabulary, tokenizer, options.encoding, **cuts)
    tokenizer = Tokenizer.of(tokenizer) if fixed is None else fixed.tokenizer
    reader = Tokenizer("prose" if tokenizer.kind == "prose" else "whitespace")
    register = Register()
    train, valid, test = (
        None if source is None else _read(source, reader, tags, options, noted)
        for source, noted in [
            (options.train, None),
            (options.valid, None),
            (options.test, register),
        ]
    )
    if built_in:
        from seqprob.experiments.python_docs import python_docs

        train = python_docs(reader)

    needs_valid = valid is None and fits
    if train is not None and len(train) <= needs_valid + (test is None):
        raise ValueError(
            f"the training text has only {len(train)} sentence{'s' * (len(train) > 1)}, too few "
            "to hold some out; give valid and test text, or use the prose tokenizer on raw text"
        )
    if test is None:
        assert train is not None
        train, test = train.split(_HELD_OUT)
    if needs_valid and train is not None:
        train, valid = train.split(_HELD_OUT)
    return Splits(options, tokenizer, train, valid, test, fixed, list(register.waiting))


def chosen_tokenizer(options: Options, usual: Tokenizer | None = None) -> Tokenizer | None:
    """The tokenizer that the options ask for, or else the usual one."""
    tokenizer = usual if options.tokenizer is None else Tokenizer.of(options.tokenizer)
    if options.lowercase or (tokenizer and options.lowercase is not None):
        tokenizer = replace(Tokenizer.of(tokenizer), lowercase=bool(options.lowercase))
    if options.no_nfc:
        tokenizer = replace(Tokenizer.of(tokenizer), nfc=False)
    return tokenizer


def as_files(source: Any, options: Options) -> TextFiles | None:
    """The source as files to be read as the options say, if that is what it is."""
    return as_text_files(source, options.encoding, options.column)


def _read(
    source: CorpusSource,
    reader: Tokenizer,
    tags: TagRequest | None,
    options: Options,
    register: Register | None,
) -> Corpus:
    files = as_files(source, options)
    source, blocks = source if files is None else files, []
    if register is not None and tags is None and not isinstance(source, Corpus):
        blocks = list(register.read(source, reader, options.encoding))
    corpus = Corpus.concatenate(blocks or [as_corpus(source, reader, options.encoding, tags)])
    if files is not None:  # a treebank's words too may be cut again
        corpus = replace(corpus, tokenizer=reader)
    return corpus if tags is None else corpus.map_tags(options.tag_map)
