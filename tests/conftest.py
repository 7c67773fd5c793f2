import os
from pathlib import Path

import pytest
import torch

if not torch.cuda.is_available():
    # Read when Triton is imported: its kernels then run on CPU tensors.
    os.environ.setdefault("TRITON_INTERPRET", "1")

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@pytest.fixture(params=DEVICES)
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def corpus_file():
    """`corpus_file("brown", "train")` is a large corpus's path; the test skips without it."""
    folder = Path(os.environ.get("SEQPROB_CORPORA", Path.home() / ".cache/seqprob-corpora"))

    def find(name, split):
        path = folder / f"{name}.{split}.txt"
        if not path.exists():
            pytest.skip(f"no {path.name} in SEQPROB_CORPORA")
        return path

    return find
