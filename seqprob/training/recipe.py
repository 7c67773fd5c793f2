"""The settings that decide what a training run learns."""

from dataclasses import dataclass

from seqprob.runtime.checks import check_integer, check_number, check_seed

_WARM_UP = 0.1
_PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")


@dataclass(frozen=True)
class Recipe:
    """AdamW, at a rate that rises for a tenth of the run and then falls linearly to zero.

    A submodule with the attribute `rate_scale` learns at that multiple of the rate, and decays as
    fast as the others.

    Attributes:
        epochs: The most passes over the training batches.
        learning_rate: The rate at its peak.
        weight_decay: Decoupled (Loshchilov and Hutter 2019), and of matrices only.
        max_gradient_norm: A longer gradient is scaled down to this.
        seed: For whatever the batches and the loss draw from torch's global generators.
        patience: Stop after this many held-out losses in a row that are not the best. 0 never does.
        averaging: Judge and keep a moving average of the weights over about this many epochs.
        precision: "32-true", "bf16-mixed" or "16-mixed". The weights stay in float32.
    """

    epochs: int
    learning_rate: float
    weight_decay: float = 0.0
    max_gradient_norm: float = 1.0
    seed: int = 0
    patience: int = 0
    averaging: float = 0.0
    precision: str = "32-true"

    def __post_init__(self) -> None:
        check_integer("epochs", self.epochs, 1)
        check_number("learning_rate", self.learning_rate, 0)
        check_number("weight_decay", self.weight_decay, 0, closed=True)
        check_number("max_gradient_norm", self.max_gradient_norm, 0)
        check_seed(self.seed)
        check_integer("patience", self.patience, 0)
        check_number("averaging", self.averaging, 0, closed=True)
        if self.precision not in _PRECISIONS:
            raise ValueError(
                f"precision must be one of {', '.join(_PRECISIONS)}, not {self.precision!r}"
            )


def rate_factor(step: int, steps: int) -> float:
    """The share of the peak rate at `step`, counted from 0, of a run of `steps`."""
    rising = max(1, round(_WARM_UP * steps))
    return min((step + 1) / rising, (steps - step) / (steps - rising + 1))
