"""The settings of a training run."""

from dataclasses import dataclass

from seqprob.runtime.checks import check_integer, check_number

_WARM_UP = 0.1


@dataclass(frozen=True)
class Recipe:
    """AdamW, at a rate that rises for a tenth of the run and then falls linearly to zero.

    Attributes:
        epochs: Passes over the training batches.
        learning_rate: The rate at its peak.
        weight_decay: Decoupled (Loshchilov and Hutter 2019), and of matrices only.
        max_gradient_norm: A longer gradient is scaled down to this.
        seed: For whatever the batches and the loss draw from torch's global generators.
    """

    epochs: int
    learning_rate: float
    weight_decay: float = 0.0
    max_gradient_norm: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        check_integer("epochs", self.epochs, 1)
        check_number("learning_rate", self.learning_rate, 0)
        check_number("weight_decay", self.weight_decay, 0, closed=True)
        check_number("max_gradient_norm", self.max_gradient_norm, 0)
        check_integer("seed", self.seed, 0, 2**63 - 1)


def rate_factor(step: int, steps: int) -> float:
    """The share of the peak rate at `step`, counted from 0, of a run of `steps`."""
    rising = max(1, round(_WARM_UP * steps))
    return min((step + 1) / rising, (steps - step) / (steps - rising + 1))
