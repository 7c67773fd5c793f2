"""What a comparison found, as tables, figures, a page and data."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from seqprob.data import Corpus
from seqprob.evaluation.bootstrap import Units
from seqprob.experiments import columns, outputs
from seqprob.experiments.analysis import Analysis
from seqprob.experiments.entries import Entry
from seqprob.experiments.metrics import ACCURACY, BITS_PER_BYTE, PERPLEXITY, Metric
from seqprob.experiments.provenance import provenance
from seqprob.experiments.rows import Row
from seqprob.experiments.splits import Splits
from seqprob.experiments.tables import Table, html_text, markdown_text, to_csv
from seqprob.runtime.files import PathLike
from seqprob.runtime.terminal import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NOT_IN_CSV = ("settings", "confusions", "interval", "seed_values", "samples", "learning_curve")


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Printed or shown in a notebook, it is a table, best first. `result[name]` is a row.

    Attributes:
        rows: In the order that the models were given.
        metric: What they are ranked by.
        units: What the bootstrap resampled.
        entries: Those of the rows, and of the components that are not listed.
    """

    rows: list[Row]
    metric: Metric
    units: Units
    splits: Splits
    entries: list[Entry]

    def __getitem__(self, name: str) -> Row:
        return {row.name: row for row in self.rows}[name]

    @property
    def ranked(self) -> list[Row]:
        """The rows that have a rank, best first."""
        return sorted((row for row in self.rows if row.rank), key=lambda row: row.rank or 0)

    @property
    def best(self) -> Row:
        if not self.ranked:
            raise ValueError(f"no model could be ranked. {' '.join(self.notes)}")
        return self.ranked[0]

    @property
    def vocabulary_size(self) -> int | None:
        """That of the ranked rows, if they have one vocabulary."""
        sizes = {row.vocabulary_size for row in self.ranked}
        return sizes.pop() if len(sizes) == 1 else None

    @property
    def train_tokens(self) -> int | None:
        return self._tokens(self.splits.train, "train")

    @property
    def valid_tokens(self) -> int | None:
        return self._tokens(self.splits.valid, "valid")

    @property
    def test_tokens(self) -> int | None:
        return self._tokens(self.splits.test, "test")

    def _tokens(self, text: Corpus | None, split: str) -> int | None:
        """As the rows count them or, where they do not agree, in words."""
        if text is None:
            return None
        if self.metric is PERPLEXITY and (measurement := self.best.measurement):
            text = self.splits.text(split, measurement.tokens.tokenizer or self.splits.tokenizer)
        return text.token_count + len(text) * (self.metric is not ACCURACY)

    @cached_property
    def analysis(self) -> Analysis:
        """Its `breakdowns` and `disagreements` say where the differences come from."""
        return Analysis(self.ranked, self.metric, self.splits)

    @cached_property
    def provenance(self) -> dict[str, Any]:
        """The versions of the software, and the checksums of the data."""
        return provenance(self.splits, self.entries)

    @property
    def table_rows(self) -> list[Row]:
        return [*self.ranked, *(row for row in self.rows if not row.rank)]

    @property
    def tables(self) -> list[Table]:
        """The ranking, and then a grid for each sweep of two settings."""
        main = columns.main_table(self.table_rows, self.metric)
        return [main, *columns.grid_tables(self.rows, self.metric)]

    @property
    def notes(self) -> list[str]:
        """What a reader of the table has to know."""
        sizes = {"train": self.train_tokens, "valid": self.valid_tokens, "test": self.test_tokens}
        text = "Tokens: " + ", ".join(f"{size:,} {name}" for name, size in sizes.items() if size)
        if self.metric is PERPLEXITY:
            test = self.best.report
            text = f"Vocabulary {self.best.vocabulary_size:,}. {text}"
            text += f" ({test.oov:,} OOV, {test.oov_rate:.1%})"
        notes = [f"{text}."]
        if self.metric is not ACCURACY and {row.entry.protocol for row in self.rows} == {"stream"}:
            notes.append("Stream protocol: state carries through each document.")
        if self.metric is BITS_PER_BYTE:
            notes.append("The vocabularies differ, so only bits per byte compare.")
        if self.metric is BITS_PER_BYTE and self._spaces_out_text:
            notes.append("Punctuation is spaced out, which costs a model fitted to raw text.")
        if path := self.splits.seen_test_file:
            notes.append(f"{path} is both test and training text, which flatters the models.")
        spells = self.metric is not ACCURACY and any(
            row.report.oov and row.report.bits_per_byte for row in self.ranked
        )
        if spells and self.splits.spelling is None:
            notes.append("With no training text, each byte of an unknown word costs 8 bits.")
        if any(row.interval for row in self.rows):
            notes.append(
                f"Intervals and paired tests resample {self.units.size} {self.units.kind}."
            )
        elif any(row.value != math.inf for row in self.ranked):
            notes.append("The test text is too short for intervals.")
        for row in self.rows:
            if not row.rank:
                status = "failed" if row.error else "is unranked"
                notes.append(f"{row.name} {status}: {row.error or row.unranked}.")
        return notes

    @property
    def _spaces_out_text(self) -> bool:
        """Whether a ranked model that came fitted scores `prose` without having been cut so."""
        ready = [row.entry.ready for row in self.ranked if row.entry.ready is not None]
        kinds = {model.vocabulary.tokenizer.kind for model in ready}
        return self.splits.tokenizer.kind == "prose" and bool(kinds - {"prose"})

    def __repr__(self) -> str:
        notes = "\n".join(map(printable, self.notes))
        return "\n\n".join([*(table.to_text() for table in self.tables), notes])

    def _repr_html_(self) -> str:
        tables = "".join(table.to_html() for table in self.tables)
        notes = "<br>".join(map(html_text, self.notes))
        return f'<div class="tex2jax_ignore mathjax_ignore">{tables}<p>{notes}</p></div>'

    def to_markdown(self) -> str:
        # On one line, so that no name can begin a list or a heading.
        notes = markdown_text(" ".join(self.notes))
        return "\n\n".join([*(table.to_markdown() for table in self.tables), notes])

    def to_latex(self) -> str:
        """The tables, for the booktabs package."""
        return "\n\n".join(table.to_latex() for table in self.tables)

    def to_html(self) -> str:
        """The report: one page that needs no network and runs no script."""
        from seqprob.experiments.report import render

        return render(self, self.figures())

    def figures(self) -> dict[str, "Figure"]:
        """New matplotlib figures: `size`, `speed`, `frequency`, `ngram` and `learning_curve`."""
        from seqprob.experiments.plots import draw

        return draw(self.analysis)

    def to_dict(self) -> dict[str, Any]:
        return {
            "metric": self.metric.key,
            "best": next((row.name for row in self.ranked), None),
            "vocabulary_size": self.vocabulary_size,
            "train_tokens": self.train_tokens,
            "valid_tokens": self.valid_tokens,
            "test_tokens": self.test_tokens,
            "resampled": {self.units.kind: self.units.size},
            "models": [row.to_dict(self.metric) for row in self.rows],
        }

    def to_csv(self) -> str:
        """A line for each row, with a column for each swept setting."""
        records = []
        for row in self.table_rows:
            record = {k: v for k, v in row.to_dict(self.metric).items() if k not in _NOT_IN_CSV}
            record["interval_low"], record["interval_high"] = row.interval or (None, None)
            for name, value in row.entry.swept.items():
                plain = value if isinstance(value, int | float) else str(value)
                record[f"swept_{name}" if name in record else name] = plain
            records.append(record)
        names = list(dict.fromkeys(name for record in records for name in record))
        return to_csv([names, *(list(map(record.get, names)) for record in records)])

    def save(self, folder: PathLike) -> None:
        """Write all that `output=` does, but for the fitted models."""
        outputs.write(self, outputs.prepare(folder, self.splits.options))
