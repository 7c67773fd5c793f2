"""Training by gradients: one Lightning loop, for any module, batches and loss."""

from typing import TYPE_CHECKING

from seqprob.runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from seqprob.training.batches import LengthBatches as LengthBatches
    from seqprob.training.loop import fit as fit
    from seqprob.training.recipe import Recipe as Recipe
    from seqprob.training.seeding import seeded as seeded
    from seqprob.training.watchers import DivergenceError as DivergenceError

# Importing Lightning takes seconds, and only `fit` and `DivergenceError` do it.
__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "batches": ["LengthBatches"],
        "loop": ["fit"],
        "recipe": ["Recipe"],
        "seeding": ["seeded"],
        "watchers": ["DivergenceError"],
    },
)
