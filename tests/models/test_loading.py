import gzip
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import seqprob as sp
from tests.samples import A0, zipf_sentences

TEXT = zipf_sentences(100, seed=0)


@pytest.fixture
def saved(tmp_path):
    sp.NGramLM(3).fit(TEXT).save(tmp_path / "lm.safetensors")
    return tmp_path / "lm.safetensors"


def rewritten(path, tensors=None, **changes):
    with safe_open(path, "pt") as file:
        metadata = file.metadata() | changes
    save_file(tensors or load_file(path), path.with_name("changed"), metadata)
    return path.with_name("changed")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": "2"}, "upgrade seqprob"),
        ({"format": "pt"}, "not a seqprob model"),
        ({"kind": "os.system"}, "import the code"),
        ({"kind": "HMM"}, "damaged"),
    ],
)
def test_foreign_metadata_is_refused(saved, changes, message):
    with pytest.raises(ValueError, match=message):
        sp.load(rewritten(saved, **changes))


def test_files_of_other_kinds_are_named(saved, write, tmp_path):
    torch.save({}, tmp_path / "pickle.pt")
    for path, message in [
        (write("cut", saved.read_bytes()[:-10]), "damaged or incomplete"),
        (write("empty", ""), "is empty"),
        (tmp_path / "pickle.pt", "not a model"),
    ]:
        with pytest.raises(ValueError, match=message):
            sp.load(path)
    with pytest.raises(FileNotFoundError):
        sp.load(tmp_path / "missing")


def test_indices_that_leave_the_trie_are_refused(saved):
    draw = random.Random(0)
    for _ in range(40):
        tensors = {name: tensor.clone() for name, tensor in load_file(saved).items()}
        indices = tensors[draw.choice(["tables.first", "tables.words"])]
        indices[draw.randrange(len(indices))] = draw.choice([-1, -(2**31), 10**6, 2**31 - 1])
        with pytest.raises(ValueError, match="damaged"):
            sp.load(rewritten(saved, tensors))


def test_a_state_dict_brings_its_own_settings(saved):
    lm, other = sp.load(saved), sp.NGramLM(5, "stupid_backoff").fit(["x y"])
    other.load_state_dict(lm.state_dict())
    assert (other.order, other.normalized) == (3, True)
    assert torch.equal(other.score(TEXT), lm.score(TEXT))


def test_a_failed_fit_leaves_the_model_as_it_was(saved):
    lm = sp.load(saved)
    with pytest.raises(ValueError, match="empty"):
        lm.fit([])
    assert torch.equal(lm.score(TEXT), sp.load(saved).score(TEXT))


def test_threads_can_share_a_model(saved):
    lm = sp.load(saved)
    with ThreadPoolExecutor(4) as pool:
        assert torch.cat(list(pool.map(lm.score, TEXT))).tolist() == pytest.approx(
            lm.score(TEXT).tolist()
        )


def test_the_state_of_another_kind_of_model_is_refused(saved):
    with pytest.raises(ValueError, match="does not fit this HMM"):
        sp.HMM().load_state_dict(load_file(saved))


def test_a_model_file_must_be_one_that_can_be_mapped(saved, write):
    for path in (saved.as_uri(), write("lm.gz", gzip.compress(saved.read_bytes()))):
        with pytest.raises(ValueError, match="local, uncompressed"):
            sp.load(path)


def test_arpa_may_come_through_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(pipe.write_text, A0)
        assert sp.load(pipe).order == 2
