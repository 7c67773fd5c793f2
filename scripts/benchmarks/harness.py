"""What every benchmark shares: the clock, the corpora and the printed row."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

CORPORA = Path.home() / ".cache/seqprob-corpora"


@dataclass(frozen=True)
class Setup:
    corpora: Path
    """The folder of `{ptb,brown,mixed}.{train,valid,test}.txt`."""
    device: torch.device
    scratch: Path
    """A folder that is removed after the run."""

    def corpus(self, name: str, split: str) -> Path:
        path = self.corpora / f"{name}.{split}.txt"
        if not path.exists():
            raise FileNotFoundError(f"{path} is missing; give its folder with --corpora")
        return path


@dataclass(frozen=True)
class Row:
    """One job. Both figures are costs, so a ratio above 1 is in seqprob's favour."""

    job: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    unit: str = "s"

    def __str__(self) -> str:
        versus = "| |"
        if self.theirs is not None:
            versus = f"{self.peer} | {self._show(self.theirs)} | {self.theirs / self.ours:.2f}x"
        return f"| {self.job} | {self._show(self.ours)} | {versus} |"

    def _show(self, value: float) -> str:
        if self.unit == "s" and value < 1:
            return f"{value * 1e3:.3g} ms" if value >= 1e-3 else f"{value * 1e6:.3g} us"
        return f"{value:.4g} {self.unit}"


def seconds(run: Callable[[], object], budget: float = 0.5) -> float:
    """The best wall time of at least three calls, after one that warms up."""
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < budget:
        start = time.perf_counter()
        run()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times[1:])


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
