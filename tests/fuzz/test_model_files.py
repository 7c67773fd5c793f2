"""A spoiled model file is refused when it is opened, or else it works. It never does harm."""

import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import seqprob as sp
from seqprob.runtime import files
from seqprob.runtime.allocation import AllocationLimit
from tests.fuzz import model_files
from tests.fuzz.strategies import seeded

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module", params=model_files.MAKERS)
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spoiled")
    kind, tensors = model_files.parts_of(request.param, folder)
    return folder / request.param, kind, tensors, model_files.spoilings(tensors)


def refusal(path):
    """Why the file is refused, or None once its model has been used."""
    try:
        model = sp.load(path)
    except ValueError as error:
        return str(error)
    try:
        model_files.use(model)
    except ValueError as error:  # such as a model that gives no word any probability
        return f"{path}: {error}"
    return None


def spoil(saved, *names):
    path, kind, tensors, spoilings = saved
    changes = {key: tensor for name in names for key, tensor in spoilings[name]().items()}
    model_files.write_spoiled(path := path.with_name("spoiled"), kind, tensors, changes)
    return path


def test_the_sound_file_works(saved):
    assert refusal(spoil(saved)) is None


@seeded(25)
@given(data=st.data())
def test_spoiled_tensors_and_settings_are_refused_or_harmless(saved, data):
    names = data.draw(st.lists(st.sampled_from(sorted(saved[3])), min_size=1, max_size=2))
    path = spoil(saved, *names)
    assert (refusal(path) or str(path)).startswith(str(path))


@seeded(10)
@given(data=st.data())
def test_changed_bytes_are_refused_or_harmless(saved, data):
    content = bytearray(saved[0].read_bytes())
    for at in data.draw(st.lists(st.integers(0, len(content) - 1), min_size=1, max_size=3)):
        content[at] ^= data.draw(st.integers(1, 255))
    (path := saved[0].with_name("changed")).unlink(missing_ok=True)
    path.write_bytes(content)
    assert (refusal(path) or str(path)).startswith(str(path))


def test_a_file_cannot_name_another_to_open_or_code_to_import(saved, monkeypatch):
    opened, open_file = [], files._open
    monkeypatch.setattr(files, "_open", lambda path: opened.append(str(path)) or open_file(path))
    for name in saved[3]:
        is_setting = name.startswith("_extra_state ('settings'")
        if is_setting and (model_files.OTHER_FILE in name or "class_path" in name):
            refusal(spoil(saved, name))
    assert model_files.OTHER_FILE not in opened
    assert "this" not in sys.modules


def test_huge_sizes_in_the_header_are_not_allocated(saved):
    for name in saved[3]:
        if "'details'" in name and name.endswith(f"= {10**9}"):
            assert "allocate" not in (refusal(spoil(saved, name)) or "")


def test_the_allocation_limit_ends_large_layers_and_endless_small_ones():
    for build in (lambda: torch.nn.Linear(2000, 2000), lambda: torch.nn.LSTM(1, 1, 10**9)):
        with pytest.raises(ValueError, match="far larger"), AllocationLimit(10**6):
            build()
    with AllocationLimit(10**6):
        assert torch.nn.Linear(20, 20).weight.shape == (20, 20)
