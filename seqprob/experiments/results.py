"""What a comparison found, as a table and as data."""

import io
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from seqprob.evaluation import PerplexityReport
from seqprob.models.base import BaseLM
from seqprob.runtime.files import atomic_output
from seqprob.runtime.terminal import printable, to_json

_HEADINGS = ("Perplexity", "Without OOV", "Size", "Fit", "Tokens/s")


@dataclass(frozen=True)
class Row:
    """One fitted model, and how it did on the test text."""

    name: str
    model: BaseLM
    report: PerplexityReport
    fit_seconds: float
    tokens_per_second: float
    """Of scoring text that is already encoded."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.model.kind(),
            "settings": self.model.settings(),
            **asdict(self.report),
            "size_bytes": self.model.size_bytes,
            "fit_seconds": self.fit_seconds,
            "tokens_per_second": self.tokens_per_second,
        }

    def cells(self) -> tuple[str, ...]:
        return (
            f"{self.report.perplexity:,.2f}",
            f"{self.report.perplexity_without_oov:,.2f}",
            f"{self.model.size_bytes / 1e6:,.2f} MB",
            f"{self.fit_seconds:,.1f} s",
            f"{self.tokens_per_second:,.0f}",
        )


@dataclass(frozen=True, repr=False)
class Comparison:
    """The rows, in the order that the models were given. Printed, it is a table, best first."""

    vocabulary_size: int
    train_tokens: int
    valid_tokens: int
    rows: list[Row] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {
            "vocabulary_size": self.vocabulary_size,
            "train_tokens": self.train_tokens,
            "valid_tokens": self.valid_tokens,
            "models": [row.to_dict() for row in self.rows],
        }

    def save_last(self, folder: Path) -> None:
        """Write the newest model and the results so far, so that an interruption loses neither."""
        slug = re.sub(r"\W+", "-", self.rows[-1].name).strip("-").lower()[:50]
        self.rows[-1].model.save(folder / f"{len(self.rows)}-{slug}.safetensors")
        with atomic_output(folder / "results.json") as file:
            file.write(f"{to_json(self.to_dict())}\n".encode())

    def __repr__(self) -> str:
        from rich.box import MARKDOWN
        from rich.console import Console
        from rich.table import Column, Table

        table = Table("Model", *(Column(name, justify="right") for name in _HEADINGS), box=MARKDOWN)
        for row in sorted(self.rows, key=lambda row: row.report.perplexity):
            table.add_row(printable(row.name), *row.cells())
        text = io.StringIO()
        options: Any = {"markup": False, "emoji": False, "color_system": None, "width": 1000}
        Console(file=text, force_jupyter=False, **options).print(table)
        test = self.rows[0].report
        return (
            f"{text.getvalue().strip()}\n\nVocabulary {self.vocabulary_size:,}. Tokens: "
            f"{self.train_tokens:,} train, {self.valid_tokens:,} valid, {test.tokens:,} test "
            f"({test.oov:,} OOV, {test.oov_rate:.1%})."
        )
