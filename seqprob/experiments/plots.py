"""The figures of a comparison."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import (
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    PercentFormatter,
)

from seqprob.experiments.analysis import Analysis, Breakdown
from seqprob.experiments.columns import show_count
from seqprob.experiments.metrics import ACCURACY
from seqprob.experiments.rows import Row
from seqprob.runtime.terminal import printable

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
"""Okabe and Ito's, which colour-blind readers tell apart."""

_MARKERS = "osD^vP"
_GREY = "#a5adb8"
_LABEL_LENGTH = 34


def draw(analysis: Analysis) -> dict[str, Figure]:
    """Those of `size`, `speed`, `frequency`, `ngram` and `learning_curve` that have any data."""
    if not analysis.featured:
        return {}
    figures = {
        "size": _trade_off(analysis, "size in bytes", lambda row: row.size_bytes, 1),
        "speed": _trade_off(analysis, "tokens scored a second", lambda r: r.tokens_per_second, -1),
        **{name: _wins(analysis, breakdown) for name, breakdown in analysis.breakdowns.items()},
        "learning_curve": _learning_curve(analysis),
    }
    return {name: figure for name, figure in figures.items() if figure is not None}


def _trade_off(
    analysis: Analysis, label: str, figure_of: Callable[[Row], float | None], sign: int
) -> Figure | None:
    """Each row as a point. `sign` is 1 if less of the figure is better."""
    points = {
        row: (x, row.value)
        for row in analysis.ranked
        if (x := figure_of(row)) and row.value is not None and math.isfinite(row.value)
    }
    if not points:
        return None
    axes = _axes(label)
    front: list[Row] = []
    for row in points:  # best first, so a row is unbeaten if it is the cheapest so far
        if not front or sign * points[row][0] < sign * points[front[-1]][0]:
            front.append(row)
    edge = np.array([points[row] for row in front]).T
    axes.step(*edge, where="pre", color=_GREY, linewidth=0.9, linestyle=(0, (3, 2)), zorder=1)
    if others := [point for row, point in points.items() if row not in analysis.featured]:
        axes.plot(
            *np.array(others).T, ".", color=_GREY, markersize=7, label=f"{len(others)} others"
        )
    for row in filter(points.__contains__, analysis.featured):
        style = _style(analysis, row)
        if row.interval:
            axes.vlines(points[row][0], *row.interval, color=style["color"], alpha=0.5)
        style.update(linestyle="", markersize=7)
        axes.plot(*points[row], **style)
    return _finish_with_metric(axes, analysis)


def _wins(analysis: Analysis, breakdown: Breakdown) -> Figure | None:
    """Each featured row's distance from the best of them, in each group."""
    rows = [row for row in analysis.featured if row in breakdown.costs]
    if len(rows) < 2:
        return None
    axes = _axes(breakdown.axis)
    best = np.min([breakdown.costs[row] for row in rows], axis=0)
    places = np.arange(len(best), dtype=float)
    apart = [len(best) - 1] if breakdown.labels[-1] == "end" else []  # it is no frequency
    for row in rows:
        line = (np.insert(each, apart, np.nan) for each in (places, breakdown.costs[row] - best))
        axes.plot(*line, **_style(analysis, row))
    shares = np.array(breakdown.tokens) / sum(breakdown.tokens)
    axes.set_xticks(places, list(map("{}\n{:.0%}".format, breakdown.labels, shares)))
    if analysis.tagging:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylabel(f"{'errors' if analysis.tagging else 'bits'} per word above the best")
    return _finish(axes)


def _learning_curve(analysis: Analysis) -> Figure | None:
    rows = [row for row in analysis.ranked if row.curve]
    if not rows:
        return None
    axes = _axes("training tokens")
    for row in reversed(rows):
        sizes = [tokens for tokens, _ in row.curve]
        figures = [getattr(report, analysis.metric.key) for _, report in row.curve]
        faint = {"color": _GREY, "linewidth": 0.6, "zorder": 1}
        axes.plot(sizes, figures, **_style(analysis, row) if row in analysis.featured else faint)
    return _finish_with_metric(axes, analysis)


def _axes(label: str) -> Axes:
    axes = Figure(figsize=(4.9, 3.9), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["bottom", "left"]].set_color(_GREY)
    axes.tick_params(which="both", color=_GREY, labelsize=9)
    axes.grid(color="#e9ecf0", linewidth=0.7)
    axes.set(axisbelow=True, xlabel=label)
    return axes


def _style(analysis: Analysis, row: Row) -> dict[str, Any]:
    place, name = analysis.featured.index(row), printable(row.name)
    if len(name) > _LABEL_LENGTH:  # a sweep's rows differ at the end
        name = f"{name[: _LABEL_LENGTH // 2]}…{name[1 - _LABEL_LENGTH // 2 :]}"
    look = {"color": COLOURS[place], "marker": _MARKERS[place], "markersize": 5}
    return {**look, "label": f"{row.rank}. {name}", "zorder": 10 - place}


def _scale(axes: Axes, name: str, show: Callable[[float], str]) -> None:
    """Make the axis `x` or `y` logarithmic if its values span enough for that."""
    axis = getattr(axes, f"{name}axis")
    low, high = axis.get_data_interval()
    if high > 6 * low > 0:
        axes.set(**{f"{name}scale": "log"})
        steps = (1,) if high > 500 * low else (1, 3) if high > 60 * low else (1, 2, 5)
        axis.set_major_locator(LogLocator(subs=steps))
        axis.set_minor_formatter(NullFormatter())
    else:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: show(value)))


def _finish_with_metric(axes: Axes, analysis: Analysis) -> Figure:
    axes.set_ylabel(analysis.metric.heading.lower())
    _scale(axes, "x", show_count)
    if analysis.metric is ACCURACY:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        _scale(axes, "y", "{:,g}".format)
    return _finish(axes)


def _finish(axes: Axes) -> Figure:
    pairs = sorted(
        zip(*axes.get_legend_handles_labels(), strict=True), key=lambda pair: -pair[0].zorder
    )
    figure = axes.figure
    assert isinstance(figure, Figure)
    legend = figure.legend(
        *zip(*pairs, strict=True),
        loc="outside lower center",
        ncols=2,
        frameon=False,
        fontsize=8,
        columnspacing=1,
        handletextpad=0.3,
    )
    for text in legend.get_texts():
        text.set(parse_math=False, usetex=False)  # a $ in a name is no formula
    return figure
