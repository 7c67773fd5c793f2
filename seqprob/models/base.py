"""What the language models share beyond the contract: fitting and saving."""

from contextlib import nullcontext
from typing import ClassVar, Self

from seqprob.contracts import LanguageModel
from seqprob.data import CorpusSource, Packed, encode_training_text
from seqprob.models.saved import SavedModel
from seqprob.runtime import ranks


class BaseLM(SavedModel, LanguageModel):  # type: ignore[override]
    """A language model that is fitted to text, and that saves and loads with its vocabulary.

    A subclass keeps each constructor argument in an attribute of the same name, and writes `_fit`
    beside the contract's `start`, `step` and `predict`. It creates whatever depends on the
    vocabulary in `_build`, and keeps estimated tensors in a `Tables`.

    Args:
        vocabulary: Fixed words and ids; by default, those of the training text.
        tokenizer: How text is cut; by default, as the vocabulary or a given `Corpus` was.
    """

    shares_work: ClassVar[bool] = False
    """Whether `_fit` divides its work among the ranks. Otherwise each rank does all of it."""

    def fit(self, train: CorpusSource | Packed, valid: CorpusSource | Packed | None = None) -> Self:
        """Learn from `train`, on the model's device, forgetting any earlier fit.

        Args:
            train: A path, a `Corpus`, an iterable of sentences, or what the model's fixed
                vocabulary encoded.
            valid: Held-out text. A model that needs some and gets none takes it from `train`.
        """
        vocabulary, sentences = encode_training_text(train, self._fixed, self._tokenizer)
        held_out = None if valid is None else vocabulary.encode_corpus(valid).to(self.device)
        with self._fitting(vocabulary), nullcontext() if self.shares_work else ranks.alone():
            self._fit(sentences.to(self.device), held_out)
        return self.eval()

    def _fit(self, train: Packed, valid: Packed | None) -> None:
        """Estimate the model from sentences that are encoded and on its device."""
        raise NotImplementedError(f"{type(self).__name__} must define _fit or fit")
