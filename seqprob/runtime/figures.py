"""Saving a matplotlib figure."""

from typing import TYPE_CHECKING

from seqprob.runtime.files import PathLike, atomic_output, inner_extension

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def save_figure(figure: "Figure", path: PathLike) -> None:
    """Write it whole or not at all, in the format that the name gives, or else as PNG."""
    with atomic_output(path) as file:
        figure.savefig(file, format=inner_extension(path)[1:] or "png", dpi=150)
