"""One line of a comparison."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from seqprob.experiments.entries import Entry
from seqprob.experiments.measuring import Measurement
from seqprob.experiments.metrics import Metric
from seqprob.experiments.provenance import plain


@dataclass(eq=False)
class Row:
    """One model, and how it did on the test text. With several seeds, the figures are means.

    Attributes:
        model: The fitted model, of the first seed.
        path: Its file in the output folder.
        reused: Whether that file came from an earlier run.
        tokens_per_second: Of scoring text that is already encoded.
        rank: From 1; None if the row failed or is unranked.
        value: The figure that the rows are ranked by.
        interval: 95%, around `value`.
        p_value: Of the paired test against the best row.
        seed_values: `value` for each seed.
        unranked: Why the row cannot be ranked with the others.
        error: Why it failed.
        curve: For each share of the training text, and for the whole: its tokens, and the report.
    """

    name: str
    entry: Entry = field(repr=False)
    model: Any = field(default=None, repr=False)
    kind: str | None = None
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    path: Path | None = None
    reused: bool = False
    vocabulary_size: int | None = None
    size_bytes: int | None = None
    fit_seconds: float | None = None
    tokens_per_second: float | None = None
    rank: int | None = None
    value: float | None = None
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    seed_values: list[float] = field(default_factory=list)
    unranked: str | None = None
    error: str | None = None
    samples: list[str] = field(default_factory=list, repr=False)
    curve: list[tuple[int, Any]] = field(default_factory=list, repr=False)
    measurement: Measurement | None = field(default=None, repr=False)

    @property
    def report(self) -> Any:
        """What `perplexity` or `accuracy` gives; None if the model was not measured."""
        return self.measurement and self.measurement.report

    @property
    def documents(self) -> list[Any]:
        """A language model's `DocumentScore` for each document of the test text."""
        return self.measurement.documents if self.measurement else []

    def to_dict(self, metric: Metric) -> dict[str, Any]:
        report = asdict(self.report) if self.report else {}
        if "unranked" in report:
            report["no_bits_per_byte"] = report.pop("unranked")
        if "confusions" in report:
            report["confusions"] = [confusion._asdict() for confusion in self.report.confusions]
        figures = ("rank", "interval", "p_value", "seed_values", "unranked", "error")
        costs = ("vocabulary_size", "size_bytes", "fit_seconds", "tokens_per_second", "reused")
        return {
            **{"name": self.name, "kind": self.kind, "settings": plain(self.settings)},
            metric.key: None,
            **report,
            **{name: getattr(self, name) for name in (*figures, *costs)},
            "file": self.path and f"{self.path.parent.name}/{self.path.name}",
            "samples": self.samples,
            "learning_curve": [
                {"train_tokens": tokens, metric.key: getattr(point, metric.key)}
                for tokens, point in self.curve
            ],
        }
