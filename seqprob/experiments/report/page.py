"""Turning a comparison into what the page's template shows."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from seqprob.experiments import columns
from seqprob.experiments.analysis import Breakdown, Disagreement
from seqprob.experiments.metrics import ACCURACY, PERPLEXITY
from seqprob.experiments.plots import COLOURS
from seqprob.experiments.rows import Row
from seqprob.runtime.terminal import printable

if TYPE_CHECKING:
    from seqprob.experiments.results import Comparison

_DARKEST_BITS = 20
_SIGNIFICANT = 0.05


def render(result: "Comparison", figures: Mapping[str, Figure]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    analysis = result.analysis
    return environment.get_template("report.html").render(
        result=result,
        tagging=analysis.tagging,
        verdict=_verdict(result),
        table=result.tables[0],
        bars=_bars(result),
        colours=dict(zip(analysis.featured, COLOURS, strict=False)),
        grids=[_grid(result, *grid) for grid in columns.grids(result.rows)],
        images={name: _image(figure) for name, figure in figures.items()},
        breakdowns={
            name: _breakdown(breakdown, analysis.tagging)
            for name, breakdown in analysis.breakdowns.items()
            if len(breakdown.costs) > 1
        },
        curves=_curves(result),
        left_out=[row.name for row in result.ranked if row not in analysis.costs],
        sentences=[_sentence(result, each) for each in analysis.disagreements],
        darkest=_DARKEST_BITS,
    )


def _verdict(result: "Comparison") -> str:
    """What the tests say of the best row's lead."""
    tested = [row for row in result.ranked if row.p_value is not None]
    close = [row for row in tested if (row.p_value or 0) >= _SIGNIFICANT]
    if len(close) > 2:
        return f"This test text cannot tell it from {len(close)} of the others."
    if close:
        return f"This test text cannot tell it from {' or '.join(row.name for row in close)}."
    if not tested:
        return ""
    p_value = columns.show_p(tested[0].p_value)
    p_value = p_value if "<" in p_value else f"={p_value}"
    return f"Its lead over the next, {tested[0].name}, is significant (p{p_value})."


def _bars(result: "Comparison") -> dict[Row, list[float]]:
    """The low end, the value and the high end of each interval, in percent of a shared axis."""
    scale = np.log if result.metric is PERPLEXITY else np.asarray
    spans = {
        row: scale(np.array([row.interval[0], row.value, row.interval[1]]))
        for row in result.ranked
        if row.interval and math.isfinite(row.interval[1])
    }
    if not spans:
        return {}
    low, width = np.min(list(spans.values())), np.ptp(list(spans.values())) or 1
    return {row: (100 * (span - low) / width).round(1).tolist() for row, span in spans.items()}


def _shades(costs: np.ndarray) -> np.ndarray:
    """From 1 for the least down to 0, with most of the range spent on the near misses."""
    finite = np.isfinite(costs)
    if not finite.any():
        return np.zeros_like(costs)
    gaps = np.where(finite, costs - costs[finite].min(), np.inf)
    typical = np.median(gaps[finite]) or 1e-9
    return np.exp(-1.6 * gaps / typical).round(2)


def _grid(
    result: "Comparison", corner: str, headings: list[str], lines: dict[str, list[Row]]
) -> dict[str, Any]:
    rows = [row for line in lines.values() for row in line]
    sign = -1 if result.metric is ACCURACY else 1
    costs = np.array([math.inf if row.value is None else sign * row.value for row in rows])
    cells = {
        row: (columns.show_value(row, result.metric), shade, shade == 1 and cost == costs.min())
        for row, cost, shade in zip(rows, costs, _shades(costs), strict=True)
    }
    return {
        "title": rows[0].entry.group,
        "headings": [corner, *headings],
        "lines": [(name, None, [cells[row] for row in line]) for name, line in lines.items()],
    }


def _heat(
    labels: list[str], costs: Mapping[Row, np.ndarray], show: Callable[[float], str]
) -> dict[str, Any]:
    """A table that is shaded column by column. A missing cost is NaN."""
    matrix = np.array(list(costs.values()))
    shades = np.stack([_shades(column) for column in matrix.T], 1)
    wins = (matrix == np.fmin.reduce(matrix)) & np.isfinite(matrix)
    lines = [
        (row.name, row, list(zip(map(show, matrix[i]), shades[i], wins[i], strict=True)))
        for i, row in enumerate(costs)
    ]
    return {"headings": ["Model", *labels], "lines": lines}


def _breakdown(breakdown: Breakdown, tagging: bool) -> dict[str, Any]:
    def show(cost: float) -> str:
        return f"{1 - cost:.1%}" if tagging else PERPLEXITY.show(cost)

    rows = list(breakdown.costs)
    winners = map(rows.__getitem__, np.argmin(list(breakdown.costs.values()), axis=0))
    return {
        "axis": breakdown.axis,
        "winners": list(zip(breakdown.labels, winners, strict=True)),
        **_heat(breakdown.labels, breakdown.costs, show),
    }


def _curves(result: "Comparison") -> dict[str, Any] | None:
    metric, sign = result.metric, -1 if result.metric is ACCURACY else 1
    points = {
        row: {size: getattr(report, metric.key) for size, report in row.curve}
        for row in result.ranked
        if row.curve
    }
    if not (sizes := sorted({size for own in points.values() for size in own})):
        return None
    costs = {row: sign * np.array(list(map(own.get, sizes)), float) for row, own in points.items()}
    return _heat(list(map(columns.show_count, sizes)), costs, lambda cost: metric.show(sign * cost))


def _sentence(result: "Comparison", found: Disagreement) -> dict[str, Any]:
    """For each row: its total, and each word with a note and a depth of colour from 0 to 1."""
    lines, least = [], min(map(sum, found.costs.values()))
    for row, costs in found.costs.items():
        assert row.measurement is not None
        if result.analysis.tagging:
            notes = [tag for _, tag in row.measurement.tokens[found.sentence]]
            total, depths = f"{sum(costs):.3g} wrong", [0.6 * cost for cost in costs]
        else:
            notes = [f"{cost:.1f} bits" for cost in costs]
            total = f"{sum(costs):,.0f} bits"
            depths = [min(max(cost, 0) / _DARKEST_BITS, 1) ** 1.5 for cost in costs]
        words = list(zip(found.words, notes, np.round(depths, 2), strict=True))
        lines.append({"row": row, "total": total, "wins": sum(costs) == least, "words": words})
    gold = result.splits.test[found.sentence] if result.analysis.tagging else None
    return {"number": found.sentence + 1, "lines": lines, "gold": gold}


def _image(figure: Figure) -> str:
    """An SVG as a data address. As an image, it can run nothing and clashes with no other's ids."""
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the browser draws them
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
