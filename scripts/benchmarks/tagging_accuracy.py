"""The taggers' error rates on Universal Dependencies treebanks, beside the commonest tag's."""

import os
from collections.abc import Iterator
from pathlib import Path

import seqprob as sp

from .harness import Row, Setup

_TASKS = {
    "upos": ["en_ewt", "af_afribooms", "cs_cltt", "gd_arcosg", "ug_udt"],
    "xpos": ["en_ewt", "cs_cltt", "gd_arcosg"],
}


def treebank(setup: Setup, name: str, split: str) -> Path:
    """A file such as `en_ewt/train.conllu` in the folder that SEQPROB_TREEBANKS names."""
    folder = Path(os.environ.get("SEQPROB_TREEBANKS", setup.corpora / "ud"), name)
    for path in sorted(folder.glob(f"*{split}.conllu*")):
        return path
    raise FileNotFoundError(f"{folder} has no {split}.conllu; set SEQPROB_TREEBANKS")


def rows(setup: Setup) -> Iterator[Row]:
    for column, names in _TASKS.items():
        for name in names:
            train = sp.Corpus.read(treebank(setup, name, "train"), tags=column)
            tagger = sp.HMMTagger().to(setup.device).fit(train)
            report = sp.accuracy(tagger, treebank(setup, name, "test"))
            errors = 100 - 100 * report.accuracy, 100 - 100 * report.baseline
            job = f"HMMTagger, {name} {column}: {report.accuracy:.2%} right"
            yield Row(job, errors[0], "commonest tag", errors[1], "% wrong")
