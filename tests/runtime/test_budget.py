from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from safetensors import safe_open

from seqprob.runtime import budget, memory
from seqprob.runtime.budget import MIB, format_size, free_bytes, parse_size, resident_bytes
from seqprob.runtime.scratch import Scratch
from seqprob.runtime.tensor_file import write_safetensors

CPU = torch.device("cpu")


def test_sizes():
    sizes = ["1G", "1.5 GiB", "800m", "512MB", "4096", 2e9]
    assert list(map(parse_size, sizes)) == [2**30, 3 * 2**29, 800 * MIB, 2**29, 4096, 2 * 10**9]
    assert list(map(format_size, [5 * MIB + 1, 2**30, 2**30 + 1])) == ["6M", "1G", "1.1G"]
    for wrong in ("", "G", "-1G", "1X", "50%", -5, True, float("nan")):
        with pytest.raises(ValueError, match="such as 800M"):
            parse_size(wrong)


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/job/step",
            {
                "job/step/memory.max": "max",
                "job/memory.max": 900,
                "job/memory.current": 700,
                "job/memory.stat": "anon 400\ninactive_file 200\nactive_file 100",
            },
        ),
        (
            "3:cpu:/x\n4:memory:/seen/only/from/outside",
            {
                "memory/memory.limit_in_bytes": 900,
                "memory/memory.usage_in_bytes": 700,
                "memory/memory.stat": "inactive_file 7\ntotal_inactive_file 300",
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_free_memory_heeds_control_groups_and_other_ranks(own, files, tmp_path, monkeypatch):
    for name, content in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(budget, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(budget, "_GROUPS", tmp_path)
    assert free_bytes(CPU) == 500
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert free_bytes(CPU) == 125


def test_a_temporary_folder_in_memory_is_avoided(tmp_path, monkeypatch):
    mounts = [SimpleNamespace(mountpoint=str(tmp_path), fstype="tmpfs")]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert Scratch().folder in ("/var/tmp", ".")
    with pytest.warns(UserWarning, match="take memory"), Scratch(tmp_path) as scratch:
        assert scratch.folder == str(tmp_path)


def test_offsets_beyond_32_bits():
    with Scratch() as scratch:
        vector = scratch.vector(np.int64)
        vector.reserve(2**32)  # a hole, which takes no disk
        vector.append(np.arange(5))
        assert vector.read(np.int64(2**32 - 1), len(vector)).tolist() == [0, 0, 1, 2, 3, 4]


def test_a_mapped_vector_is_saved_without_being_held(tmp_path):
    with Scratch() as scratch:
        vector = scratch.vector(np.uint8)
        vector.reserve(100 * MIB)
        vector.append(np.array([7]))
        mapped = vector.mapped()
    mapped[0], before = 3, resident_bytes()
    with open(tmp_path / "file", "wb") as file:
        write_safetensors(file, {"mapped": mapped}, {})
    assert resident_bytes() < before + 30 * MIB
    memory.release_mapped()
    with safe_open(tmp_path / "file", "pt") as saved:
        assert saved.get_tensor("mapped")[[0, -1]].tolist() == mapped[[0, -1]].tolist() == [3, 7]


def test_the_safetensors_library_reads_what_is_written(tmp_path):
    table = torch.randn(3, 5, requires_grad=True)
    tensors = {"a": table > 0, "b": table, "tied": table, "turned": table.T, "none": table[:0]}
    tensors |= {"half": table.bfloat16(), "one": torch.tensor(7), "column": table[:1, 1]}
    with open(tmp_path / "file", "wb") as file:
        write_safetensors(file, tensors, {"kind": "\u00e9"})
    with safe_open(tmp_path / "file", "pt") as saved:
        assert saved.metadata() == {"kind": "\u00e9"}
        for name, tensor in tensors.items():
            torch.testing.assert_close(saved.get_tensor(name), tensor, rtol=0, atol=0)
