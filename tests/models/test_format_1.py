"""Files of format version 1, which every later version must open. Never make them again."""

import json
from pathlib import Path

import pytest

import seqprob as sp
from seqprob.models.loading import _FAMILIES

FOLDER = Path(__file__).with_name("format_1")
KEPT = json.loads((FOLDER / "expected.json").read_text("utf-8"))
PROBES = KEPT["probes"]


@pytest.mark.parametrize("name", KEPT["models"])
def test_a_kept_model_opens_whole_and_answers_as_it_did(name, device):
    model, expected = sp.load(FOLDER / f"{name}.safetensors", device), KEPT["models"][name]
    assert model.kind() == expected["kind"]
    assert json.loads(json.dumps(model.settings())).items() >= expected["settings"].items()
    model.load_state_dict(model.state_dict())
    if isinstance(model, sp.Tagger):
        assert model.tag([probe.split() for probe in PROBES]) == expected["tags"]
    if isinstance(model, sp.LanguageModel):
        assert model.score(PROBES).tolist() == pytest.approx(expected["scores"], abs=1e-3)
        stream = sp.perplexity(model, PROBES, protocol="stream")
        assert stream.log_prob == pytest.approx(expected["stream"], abs=1e-3)


def test_a_model_of_every_kind_is_kept():
    assert {model["kind"] for model in KEPT["models"].values()} == set(_FAMILIES)
