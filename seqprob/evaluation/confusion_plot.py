"""A chart of a tagger's commonest errors."""

from seqprob.evaluation.accuracy import AccuracyReport
from seqprob.runtime.checks import check_integer
from seqprob.runtime.figures import save_figure
from seqprob.runtime.files import PathLike
from seqprob.runtime.terminal import printable


def plot_confusions(report: AccuracyReport, path: PathLike, count: int = 15) -> None:
    """Draw the `count` commonest confusions as bars, in the format that the name gives."""
    from matplotlib.figure import Figure

    check_integer("count", count, 1)
    shown = report.confusions[:count]
    figure = Figure(figsize=(7, 1.4 + 0.28 * len(shown)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(range(len(shown)), [error.tokens for error in shown]), padding=3)
    labels = [printable(f"{error.gold[:40]} → {error.predicted[:40]}") for error in shown]
    axes.set_yticks(range(len(shown)), labels, parse_math=False)  # tags such as PRP$ are no TeX
    axes.set(xlabel="tokens", ylabel="right tag → given tag")
    axes.set_title(f"Commonest confusions, at an accuracy of {report.accuracy:.2%}")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    save_figure(figure, path)
