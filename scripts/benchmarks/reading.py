"""Text to token ids from each kind of source, beside a plain Python loop over one text file."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import seqprob as sp

from .harness import Row, Setup, seconds

_LINES, _FILES = 200_000, 10_000


def plain_python(path: Path) -> list[list[int]]:
    ids: dict[str, int] = {}
    with path.open(encoding="utf-8") as file:
        return [[ids.setdefault(word, len(ids)) for word in line.split()] for line in file]


def sources(lines: list[str], folder: Path) -> Iterator[tuple[str, Any]]:
    yield "one text file", folder / "all.txt"
    (folder / "small").mkdir()
    for number in range(_FILES):
        own = lines[number * len(lines) // _FILES : (number + 1) * len(lines) // _FILES]
        (folder / f"small/{number:05}.txt").write_text("".join(own), encoding="utf-8")
    yield f"{_FILES:,} text files", folder / "small"
    records = [{"id": number, "text": line[:-1]} for number, line in enumerate(lines)]
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in records))
    yield "JSON Lines, a sentence a row", folder / "rows.jsonl"

    import pyarrow.parquet

    table = pyarrow.Table.from_pylist(records)
    pyarrow.parquet.write_table(table, folder / "rows.parquet")
    yield "Parquet, a sentence a row", folder / "rows.parquet"

    from datasets import Dataset

    yield "a Hugging Face dataset, a sentence a row", Dataset(table, fingerprint="rows")


def rows(setup: Setup) -> Iterator[Row]:
    with setup.corpus("mixed", "train").open(encoding="utf-8") as file:
        lines = list(islice(file, _LINES))
    (setup.scratch / "all.txt").write_text("".join(lines), encoding="utf-8")
    tokens = sp.Corpus.read(setup.scratch / "all.txt").token_count
    theirs = seconds(partial(plain_python, setup.scratch / "all.txt"))
    for name, source in sources(lines, setup.scratch):
        ours = seconds(partial(sp.Corpus.read, source))
        yield Row(f"Read {tokens / 1e6:.1f}M tokens: {name}", ours, "a Python loop", theirs)
