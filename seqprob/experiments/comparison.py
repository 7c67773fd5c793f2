"""The main job: fit models on one vocabulary, and score them with one evaluator."""

import copy
import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from seqprob.data import CorpusSource, Tokenizer, TokenizerSource, VocabularySource
from seqprob.evaluation import perplexity
from seqprob.evaluation.unknown_words import warn_of_unknown_words
from seqprob.experiments.results import Comparison, Row
from seqprob.experiments.splits import make_splits
from seqprob.models.base import BaseLM
from seqprob.runtime.devices import resolve_device
from seqprob.runtime.files import PathLike, check_writable

_log = logging.getLogger(__name__)

DEFAULT_TOKENIZER = Tokenizer("prose", lowercase=True)
"""For the built-in corpus."""


def default_models() -> dict[str, BaseLM]:
    """One model of each family, with its default settings but for the n-gram order."""
    from seqprob.models.classes import ClassLM
    from seqprob.models.hmm import HMM
    from seqprob.models.neural import NeuralLM
    from seqprob.models.ngram import NGramLM

    return {
        "Kneser-Ney 5-gram": NGramLM(order=5),
        "HMM": HMM(),
        "class 5-gram": ClassLM(),
        "LSTM": NeuralLM(),
    }


def compare(
    train: CorpusSource | None = None,
    valid: CorpusSource | None = None,
    test: CorpusSource | None = None,
    models: Mapping[str, BaseLM] | Sequence[BaseLM] | None = None,
    *,
    vocabulary: VocabularySource = None,
    tokenizer: TokenizerSource = None,
    min_count: int | None = None,
    max_size: int | None = None,
    device: str | torch.device | None = "cpu",
    seed: int | None = None,
    output: PathLike | None = None,
) -> Comparison:
    """Fit a copy of each model, and measure it on the test text.

    Args:
        train: By default, the prose of Python's built-in help.
        valid: By default, 5% of `train` in long blocks, which is then not trained on.
        test: Likewise.
        models: Unfitted models, by name. By default an n-gram, an HMM, a class model and an LSTM.
        vocabulary: The words that all the models share. By default those of `train`.
        tokenizer: See `Tokenizer`.
        min_count: Rarer words become `<unk>`. By default 2, or 1 if `train` holds `<unk>`.
        max_size: The most words in the vocabulary.
        device: Where to fit and score. None is the GPU if there is one.
        seed: Replaces the seed of every model that has one.
        output: A folder for `results.json` and the fitted models.
    """
    device, named = resolve_device(device), _copies(models, seed)
    if train is None:
        from seqprob.experiments.python_docs import python_docs

        tokenizer = Tokenizer.of(tokenizer or DEFAULT_TOKENIZER)
        train = python_docs(tokenizer)
    splits = make_splits(train, valid, test, vocabulary, tokenizer, min_count, max_size)
    test_ids = splits.vocabulary.encode(splits.test)
    warn_of_unknown_words(splits.vocabulary, splits.test, test_ids)
    for model in named.values():
        model.fix_vocabulary(splits.vocabulary)
    if output is not None:
        output = Path(output).expanduser()
        output.mkdir(parents=True, exist_ok=True)
        check_writable(output / "results.json")

    result = Comparison(len(splits.vocabulary), splits.train.event_count, splits.valid.event_count)
    for name, model in named.items():
        _log.info("fitting %s", name)
        began = _clock(device)
        model.to(device).fit(splits.train, splits.valid)
        fit_seconds = _clock(device) - began
        perplexity(model, next(test_ids.pieces(100)))  # so that compiling is not timed as scoring
        began = _clock(device)
        report = perplexity(model, test_ids)
        speed = report.tokens / (_clock(device) - began)
        result.rows.append(Row(name, model, report, fit_seconds, speed))
        if output is not None:
            result.save_last(output)
    return result


def _copies(
    models: Mapping[str, BaseLM] | Sequence[BaseLM] | None, seed: int | None
) -> dict[str, BaseLM]:
    if models is None:
        models = default_models()
    if isinstance(models, BaseLM):
        models = [models]
    if not isinstance(models, Mapping):
        models = {f"{i}. {type(model).__name__}": model for i, model in enumerate(models, 1)}
    if not models:
        raise ValueError("there are no models to compare")
    copies = {}
    for name, model in models.items():
        if not isinstance(model, BaseLM):
            raise ValueError(f"{name} is not a language model that can be fitted")
        if not model.normalized:
            raise ValueError(f"the scores of {name} do not sum to 1, so it has no perplexity")
        copies[str(name)] = model = copy.deepcopy(model)
        if seed is not None and "seed" in model.settings():
            model.seed = seed  # type: ignore[assignment]
    return copies


def _clock(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()
