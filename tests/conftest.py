import json
import os
from pathlib import Path

import numba  # noqa: F401 - once it is loaded, small inputs run the kernels too
import pytest
import torch

if not torch.cuda.is_available():
    # Read when Triton is imported: its kernels then run on CPU tensors.
    os.environ.setdefault("TRITON_INTERPRET", "1")

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep on one worker the tests that share fitted models or groups of ranks."""
    for item in items:
        shared = item.path.parent if item.path.parent.name == "distributed" else item.path
        item.add_marker(pytest.mark.xdist_group(f"{shared.parent.name}-{shared.stem}"))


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


@pytest.fixture
def write(tmp_path):
    """`write(name, text or bytes)` makes a file, byte for byte, and returns its path."""

    def make(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return make


@pytest.fixture
def subword_tokenizer(write):
    """The path of a Hugging Face tokenizer that asks for truncation, which must be ignored."""
    pieces = ["the", "[SEP]", "cat", "##s", "[UNK]", "sat", "[CLS]", "dog", "never"]
    definition = {
        "version": "1.0",
        "truncation": {
            "max_length": 2,
            "strategy": "LongestFirst",
            "stride": 0,
            "direction": "Right",
        },
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {piece: id_ for id_, piece in enumerate(pieces)},
        },
    }
    return write("tokenizer.json", json.dumps(definition))
