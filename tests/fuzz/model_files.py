"""A small saved model of each kind, every way of spoiling one part of it, and its use."""

import json
import math
import warnings
from functools import partial

import torch
from safetensors.torch import save_file

import seqprob as sp
from seqprob.models import model_file
from tests.models.taggers.samples import TRAIN

TAGGED = TRAIN[:40]
TEXT = [" ".join(word for word, _ in sentence) for sentence in TAGGED]
OTHER_FILE = "another/file.json"


def _neural(architecture, **settings):
    return sp.NeuralLM(architecture, epochs=1, width=8, layers=1, **settings).fit(TEXT)


MAKERS = {
    "ngram": lambda: sp.NGramLM(3).fit(TEXT),
    "quantised": lambda: sp.NGramLM(3, "katz").fit(TEXT).quantize(),
    "class": lambda: sp.ClassLM(4, order=2).fit(TEXT),
    "hmm": lambda: sp.HMM(3, iterations=1).fit(TEXT),
    "cache": lambda: sp.CacheLM(order=2).fit(TEXT),
    "mixture": lambda: sp.MixtureLM(
        [sp.NGramLM(1).fit(TEXT[:9]), sp.NGramLM(2).fit(TEXT)], by_context=True
    ).fit(valid=TEXT),
    "lstm": lambda: _neural("lstm", softmax="adaptive", cutoffs=[5, 12]),
    "transformer": lambda: _neural("transformer"),
    "feedforward": lambda: _neural("feedforward"),
    "unigram": lambda: sp.UnigramTagger().fit(TAGGED),
    "tagger": lambda: sp.HMMTagger(lexicalized=2, lexicon={"can": ["M", "N"]}).fit(TAGGED),
    "crf": lambda: sp.CRFTagger(epochs=1, width=8).fit(TAGGED),
}

_VALUES = [None, True, -1, 0, 2, 40_000, 10**9, 10**30, 0.5, math.nan, "", OTHER_FILE]
_VALUES += [[], [10**9], {}, {"class_path": "this.is.Code"}]
_ARGUMENTS = ("vocabulary", "tokenizer", "checkpoints", "log_dir", "trainer")
_GONE = object()


def parts_of(name, folder):
    """The kind and the tensors of a saved model."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        MAKERS[name]().save(folder / name)
    return model_file.read(folder / name)


def spoilings(tensors):
    """From a description to a function that gives the changed tensors, None for a lost one."""
    found = {}
    for key, tensor in tensors.items():
        if key.endswith("_extra_state"):
            header = tensor.numpy().tobytes()
            paths = [*_paths(json.loads(header)), *(("settings", name) for name in _ARGUMENTS)]
            for path in paths:
                for value in [*_VALUES, _GONE]:
                    shown = "gone" if value is _GONE else repr(value)
                    found[f"{key} {path} = {shown}"] = partial(_edited, key, header, path, value)
            found[f"{key} nested"] = partial(dict, {key: _tensor(b"[" * 100_000)})
        for name, change in _tensor_changes(tensor).items():
            found[f"{key} {name}"] = lambda key=key, change=change: {key: change()}
    return found


def _paths(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value))[-1:]:
            yield (*path, key)
            yield from _paths(value[key], (*path, key))


def _edited(key, header, path, value):
    place = data = json.loads(header)
    for step in path[:-1]:
        place = place[step]
    place[path[-1]] = value
    if value is _GONE:
        del place[path[-1]]
    return {key: _tensor(json.dumps(data).encode())}


def _tensor(data):
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def _tensor_changes(tensor):
    rows = torch.atleast_1d(tensor)
    changes = {
        "gone": lambda: None,
        "empty": lambda: rows[:0],
        "shorter": lambda: rows[:-1],
        "longer": lambda: torch.cat([rows, rows[-1:]]),
        "narrower": lambda: rows[..., :-1],
        "reversed": lambda: rows.flip(0),
        "zeros": lambda: torch.zeros_like(tensor),
        "with an axis more": lambda: tensor[None],
        "a scalar": lambda: tensor.new_ones(()),
    }
    for dtype in (torch.bool, torch.int8, torch.int32, torch.int64, torch.bfloat16, torch.float64):
        changes[f"as {dtype}"] = partial(tensor.to, dtype)

    def poked(at, value):
        values = tensor.flatten().clone()
        values[at] = torch.tensor(value).to(tensor.dtype)
        return values.view(tensor.shape)

    if count := tensor.numel():
        values = [math.nan, math.inf, -math.inf, 1e38]
        if not tensor.is_floating_point():
            values = [-1, -(2**31), 0, int(tensor.max()) + 1, 2**31 - 1]
        for at in {0, count // 2, count - 1}:
            changes |= {f"[{at}] = {value}": partial(poked, at, value) for value in values}
    return changes


def write_spoiled(path, kind, tensors, changes):
    kept = {key: tensor for key, tensor in (tensors | changes).items() if tensor is not None}
    metadata = {"format": "seqprob", "format_version": str(model_file.FORMAT_VERSION), "kind": kind}
    path.unlink(missing_ok=True)  # an earlier model may still be mapped from it
    save_file({key: tensor.contiguous().clone() for key, tensor in kept.items()}, path, metadata)


def use(model):
    """Reach each kernel that indexes with the model's tables."""
    sentences = [*TEXT, "Zed blick the can fishness", ""]
    repr(model)
    if isinstance(model, sp.Tagger):
        model.tag(sentences)
        model.nbest(sentences[-2:], 2)
        model.confidences(sentences)
    if isinstance(model, sp.LanguageModel):
        model.score(sentences)
        state = model.state_after(["the", "the can", "Zed", ""])
        model.predict(state)
        model.top_k(state, 2)
        model.sample_next(state)
        if model.carries_state:
            sp.perplexity(model, sentences[:3], protocol="stream")
