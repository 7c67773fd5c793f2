"""What the tables of a comparison show."""

from collections.abc import Callable, Sequence
from statistics import stdev

from seqprob.experiments import sweeps
from seqprob.experiments.metrics import ACCURACY, BITS_PER_BYTE, PERPLEXITY, Metric
from seqprob.experiments.rows import Row
from seqprob.experiments.tables import Table

Column = Callable[[Row], str]


def main_table(rows: Sequence[Row], metric: Metric) -> Table:
    """A line for each row. A column that is blank throughout is left out."""

    def of_ranked(column: Column) -> Column:
        return lambda row: column(row) if row.rank else ""

    def field(name: str, shown: Metric) -> Column:
        return of_ranked(lambda row: shown.show(getattr(row.report, name)))

    columns: dict[str, Column] = {
        "Model": lambda row: row.name,
        metric.heading: lambda row: show_value(row, metric),
        "95% interval": lambda row: "–".join(map(metric.show, row.interval or ())),
        "p vs best": lambda row: show_p(row.p_value),
        "Over seeds": lambda row: _seed_spread(row, metric),
    }
    if metric is ACCURACY:
        columns["Known"], columns["Unknown"] = field("known", metric), field("unknown", metric)
        columns["Span F1"] = field("span_f1", metric)
    elif metric is PERPLEXITY:
        columns["Without OOV"] = field("perplexity_without_oov", metric)
        columns[BITS_PER_BYTE.heading] = field(BITS_PER_BYTE.key, BITS_PER_BYTE)
    else:
        columns["Own perplexity"] = lambda row: PERPLEXITY.show(
            row.report and row.report.perplexity
        )
        columns["OOV"] = lambda row: f"{row.report.oov_rate:.1%}" if row.report else ""
    if len({row.entry.protocol for row in rows}) > 1 and metric is not ACCURACY:
        columns["Protocol"] = lambda row: row.entry.protocol
    columns["Size"] = lambda row: "" if row.size_bytes is None else show_size(row.size_bytes)
    columns["Fit"] = lambda row: "" if row.fit_seconds is None else f"{row.fit_seconds:,.1f} s"
    columns["Tokens/s"] = lambda row: show_count(row.tokens_per_second)
    cells = {heading: list(map(column, rows)) for heading, column in columns.items()}
    kept = {heading: column for heading, column in cells.items() if any(column)}
    return Table(list(kept), list(map(list, zip(*kept.values(), strict=True))))


def grids(rows: Sequence[Row]) -> list[tuple[str, list[str], dict[str, list[Row]]]]:
    """For each sweep of two settings: the corner's text, the headings, and the rows by line."""
    found = []
    for group in dict.fromkeys(row.entry.group for row in rows):
        members = [row for row in rows if row.entry.group == group]
        if len(members[0].entry.swept) != 2:
            continue
        values = {
            setting: list(dict.fromkeys(sweeps.label(row.entry.swept[setting]) for row in members))
            for setting in members[0].entry.swept
        }
        down, across = sorted(values, key=lambda setting: -len(values[setting]))
        lines: dict[str, list[Row]] = {value: [] for value in values[down]}
        for row in members:
            lines[sweeps.label(row.entry.swept[down])].append(row)
        if len(values[across]) > 1:
            found.append((down, [f"{across} {value}" for value in values[across]], lines))
    return found


def grid_tables(rows: Sequence[Row], metric: Metric) -> list[Table]:
    return [
        Table(
            [corner, *headings],
            [[name, *(show_value(row, metric) for row in line)] for name, line in lines.items()],
        )
        for corner, headings, lines in grids(rows)
    ]


def show_p(p_value: float | None) -> str:
    if p_value is None:
        return ""
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def show_size(size: float) -> str:
    return f"{size / 1e6:,.2f} MB"


def show_count(count: float | None) -> str:
    """Three digits, which is all that a timing is good for."""
    if count is None:
        return ""
    rounded = float(f"{count:.3g}")
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if rounded >= size:
            return f"{rounded / size:g}{unit}"
    return f"{rounded:g}"


def show_value(row: Row, metric: Metric) -> str:
    return metric.show(row.value) if row.rank else "failed" if row.error else "unranked"


def _seed_spread(row: Row, metric: Metric) -> str:
    if not row.seed_values or row.value == float("inf"):
        return ""
    return f"±{metric.show(stdev(row.seed_values))} ({len(row.seed_values)})"
