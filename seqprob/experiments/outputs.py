"""The files of an experiment's output folder."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from seqprob.evaluation.documents import DocumentScore
from seqprob.experiments.config import PROVENANCE
from seqprob.experiments.options import Options
from seqprob.experiments.provenance import resolved_config
from seqprob.experiments.splits import as_files
from seqprob.experiments.tables import to_csv
from seqprob.runtime.files import PathLike, atomic_output, check_writable
from seqprob.runtime.terminal import to_json

if TYPE_CHECKING:
    from seqprob.experiments.results import Comparison

FILES = (
    *("results.json", "results.csv", "documents.csv", "table.md", "table.tex"),
    *("resolved.yaml", "report.html"),
)
_FIGURES = ("size", "speed", "frequency", "ngram", "learning_curve")


def prepare(output: PathLike, options: Options) -> Path:
    """Make the folder, and fail now if the results could not be written there or would do harm."""
    folder = Path(output).expanduser()
    sources = [as_files(text, options) for text in (options.train, options.valid, options.test)]
    inputs = {Path(file).resolve() for source in sources if source for file in source.files}
    for name in FILES:
        if (folder / name).resolve() in inputs:
            raise ValueError(f"{folder / name} is also an input; choose another output folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        check_writable(folder / name)
    return folder


def write(result: "Comparison", folder: Path) -> None:
    _put(folder / "results.json", to_json(result.to_dict() | {PROVENANCE: result.provenance}))
    _put(folder / "results.csv", result.to_csv())
    if scores := [(row.name, *s) for row in result.table_rows for s in row.documents]:
        _put(folder / "documents.csv", to_csv([("name", *DocumentScore._fields), *scores]))
    else:
        (folder / "documents.csv").unlink(missing_ok=True)
    _put(folder / "table.md", result.to_markdown())
    _put(folder / "table.tex", result.to_latex())
    config = resolved_config(result.splits, result.entries) | {PROVENANCE: result.provenance}
    _put(folder / "resolved.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
    _write_figures(result, folder)  # last, so that trouble with them loses no numbers


def _put(path: Path, text: str) -> None:
    with atomic_output(path) as file:
        file.write((text.removesuffix("\n") + "\n").encode(errors="backslashreplace"))


def _write_figures(result: "Comparison", folder: Path) -> None:
    from seqprob.experiments.report import render

    figures = result.figures()
    _put(folder / "report.html", render(result, figures))
    (folder / "figures").mkdir(exist_ok=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for name in _FIGURES:
            path = folder / "figures" / f"{name}.pdf"
            if name not in figures:  # an earlier run's would pass for this one's
                path.unlink(missing_ok=True)
                continue
            with atomic_output(path) as file:
                figures[name].savefig(file, format="pdf")
    if any("Glyph" in str(warning.message) for warning in caught):
        warnings.warn("matplotlib's font lacks some letters of the names in figures/", stacklevel=2)
