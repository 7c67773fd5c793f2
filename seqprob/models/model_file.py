"""The model file: a `state_dict` in safetensors, with the model's kind and a format version."""

import os
from collections.abc import Mapping

from safetensors import SafetensorError, safe_open
from torch import Tensor

from seqprob.runtime.files import PathLike, atomic_output, inner_extension
from seqprob.runtime.tensor_file import write_safetensors

FORMAT_VERSION = 1


def check_name(path: PathLike) -> None:
    """Refuse a name that promises another format."""
    if inner_extension(path) == ".arpa":
        raise ValueError(f"{path}: only n-gram models have an ARPA form; use .safetensors")
    if inner_extension(path) in (".txt", ".conllu"):
        raise ValueError(f"{path} is the name of a text; end a model's name in .safetensors")
    if inner_extension(path) != os.path.splitext(path)[1].lower():
        raise ValueError(f"{path}: model files are memory-mapped, so they cannot be compressed")


def write(path: PathLike, kind: str, tensors: Mapping[str, Tensor]) -> None:
    check_name(path)
    metadata = {"format": "seqprob", "format_version": str(FORMAT_VERSION), "kind": kind}
    with atomic_output(path) as file:
        write_safetensors(file, tensors, metadata)


def read(path: PathLike) -> tuple[str, dict[str, Tensor]]:
    """The model's kind, and its tensors mapped from the file."""
    try:
        with safe_open(os.path.expanduser(path), framework="pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged or incomplete: {error}") from error
    if metadata.get("format") != "seqprob":
        raise ValueError(f"{path} is a safetensors file, but not a seqprob model")
    if metadata.get("format_version") != str(FORMAT_VERSION):
        raise ValueError(
            f"{path} has format version {metadata.get('format_version')!r}, and this seqprob "
            f"reads version {FORMAT_VERSION}; upgrade seqprob"
        )
    return metadata.get("kind", ""), tensors
