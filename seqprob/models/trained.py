"""What the models that are trained by gradients share: a run's options, and its best epoch."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from typing import Any, ClassVar

from torch import Tensor, nn

from seqprob import training
from seqprob.data import Packed, Vocabulary
from seqprob.models.saved import SavedModel
from seqprob.runtime import ranks
from seqprob.runtime.files import PathLike
from seqprob.training.batches import Batches

_RUN_OPTIONS = ("checkpoints", "log_dir", "log_format", "trainer")


class TrainedModel(SavedModel):
    """A model whose constructor also takes the options of a `training.Run`, which are not saved."""

    shares_work: ClassVar[bool] = True

    def _set_run(
        self,
        checkpoints: PathLike | None,
        log_dir: PathLike | None,
        log_format: str,
        trainer: Mapping[str, Any] | None,
    ) -> None:
        training.Run(checkpoints, log_dir, log_format, trainer)  # it checks them
        self.checkpoints, self.log_dir = checkpoints, log_dir
        self.log_format, self.trainer = log_format, trainer

    def settings(self) -> dict[str, Any]:
        return {name: v for name, v in super().settings().items() if name not in _RUN_OPTIONS}

    @contextmanager
    def _fitting(
        self, vocabulary: Vocabulary, details: dict[str, Any] | None = None
    ) -> Iterator[None]:
        """A run that diverges after a sound epoch leaves a model: that of its best one."""
        try:
            with super()._fitting(vocabulary, details):
                yield
        except training.DivergenceError as error:
            if error.kept:
                self._vocabulary = vocabulary
                self.eval()
            raise

    def _check(self) -> None:
        super()._check()
        types = {tensor.dtype for tensor in self.parameters()}
        if len(types) > 1 or not types.pop().is_floating_point:
            raise ValueError("the weights must all have one floating-point type")
        if not all(math.isfinite(end) for p in self.parameters() for end in p.detach().aminmax()):
            raise ValueError("the weights hold NaN or infinity")

    def _record(self, held_out_losses: list[float]) -> None:
        """Put the held-out loss after each epoch in `details`."""
        raise NotImplementedError

    def _train(
        self,
        module: nn.Module,
        loss: Callable[[Any], Tensor],
        batches: tuple[Batches, Batches | None],
        recipe: training.Recipe,
        texts: Sequence[Packed | None],
    ) -> None:
        """`training.fit` on the training and held-out `batches`, which were made of `texts`."""
        run = training.Run(*(getattr(self, name) for name in _RUN_OPTIONS))

        def save_best(losses: list[float]) -> None:
            self._record(losses)
            if (path := run.checkpoint_path("best.safetensors")) and ranks.is_first():
                with ranks.alone():
                    self.save(path)

        identity = {name: v for name, v in self.settings().items() if not hasattr(recipe, name)}
        identity["the text or vocabulary"] = _digest(self.vocabulary, texts)
        self._record(training.fit(module, loss, *batches, recipe, run, identity, save_best))


def _digest(vocabulary: Vocabulary, texts: Sequence[Packed | None]) -> str:
    digest = blake2b(json.dumps(vocabulary.to_dict()).encode(), digest_size=16)
    for text in texts:
        for tensor in () if text is None else (text.ids, text.offsets, text.tags):
            if tensor is not None:
                digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()
