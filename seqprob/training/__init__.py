"""Training by gradients: one Lightning loop, for any module, batches and loss."""

from typing import TYPE_CHECKING

from seqprob.runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from seqprob.training.batches import LengthBatches as LengthBatches
    from seqprob.training.divergence import DivergenceError as DivergenceError
    from seqprob.training.loop import fit as fit
    from seqprob.training.recipe import Recipe as Recipe
    from seqprob.training.run import Run as Run
    from seqprob.training.seeding import seeded as seeded

# Importing Lightning takes seconds, and only `fit` does it.
__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "batches": ["LengthBatches"],
        "divergence": ["DivergenceError"],
        "loop": ["fit"],
        "recipe": ["Recipe"],
        "run": ["Run"],
        "seeding": ["seeded"],
    },
)
