"""Opening a saved model of any kind."""

from contextlib import closing
from importlib import import_module
from typing import Any

import torch

from seqprob.data import TokenizerSource, VocabularySource
from seqprob.models import model_file
from seqprob.models.saved import SavedModel
from seqprob.runtime.allocation import AllocationLimit
from seqprob.runtime.devices import resolve_device
from seqprob.runtime.files import PathLike, is_compressed, is_pipe, is_url, read_bytes

# Each family is imported only when a file asks for it.
_FAMILIES = {"NGramLM": "ngram", "HMM": "hmm", "ClassLM": "classes", "NeuralLM": "neural"}
_FAMILIES |= {"CacheLM": "cache", "MixtureLM": "mixture"}
_FAMILIES |= dict.fromkeys(["UnigramTagger", "HMMTagger", "CRFTagger"], "taggers")
_HUGGING_FACE = "hf:"
_SPARE_ELEMENTS = 1 << 26  # for what a model makes and does not save, such as masks


class UnknownKindError(ValueError):
    """A sound file names a class that this program has not defined."""


def load(
    path: PathLike,
    device: str | torch.device = "cpu",
    *,
    vocabulary: VocabularySource = None,
    tokenizer: TokenizerSource = None,
    encoding: str = "utf-8",
) -> Any:
    """Open a seqprob model, memory-mapped, or read an ARPA file. No code in the file is run.

    The result is a language model or a tagger, of whichever class was saved.

    Args:
        path: The file. ARPA may be compressed. `hf:NAME` is a Hugging Face model or its folder.
        device: Where to put the model.
        vocabulary: For ARPA only: the ids that its words are to have.
        tokenizer: For ARPA only: how to cut text; by default on white space, without NFC.
        encoding: For ARPA only.
    """
    device = resolve_device(device)
    if path == "-":
        raise ValueError("a model must be a file, not standard input")
    if str(path).startswith(_HUGGING_FACE):
        from seqprob.models.hugging_face import HuggingFaceLM

        return HuggingFaceLM(str(path).removeprefix(_HUGGING_FACE)).to(device)
    if not is_pipe(path) and _is_model_file(path, encoding):  # a pipe can be read only once
        if vocabulary is not None or tokenizer is not None:
            raise ValueError(f"{path} has its own vocabulary and tokenizer; only ARPA takes others")
        return _load_model_file(path).to(device)
    from seqprob.models.ngram import NGramLM

    return NGramLM.from_arpa(path, vocabulary, tokenizer, encoding).to(device)


def _is_model_file(path: PathLike, encoding: str) -> bool:
    """True for safetensors, False for what may be ARPA, and an error for anything else."""
    with closing(read_bytes(path, 64)) as blocks:
        start = next(blocks, b"")
    if not start:
        raise ValueError(f"{path} is empty")
    if start.startswith(b"mmap lm "):
        raise ValueError(
            f"{path} is a KenLM binary, which only KenLM can read; "
            "load the ARPA file that it was built from"
        )
    if start[4:9] == b"\0\0\0\0{":
        if is_url(path) or is_compressed(path):
            raise ValueError(f"{path} is memory-mapped, so it must be a local, uncompressed file")
        return True
    if b"\0" in start and encoding == "utf-8":
        raise ValueError(f"{path} is not a model: neither safetensors nor ARPA in UTF-8")
    return False


def model_class(kind: str) -> type[SavedModel]:
    """The class that a file names: a built-in one, or one that the program has already defined."""
    if kind in _FAMILIES:
        import_module(f"seqprob.models.{_FAMILIES[kind]}")
    if kind not in SavedModel.registry:
        raise UnknownKindError(
            f"a model of the kind {kind!r}; import the code that defines it first"
        )
    return SavedModel.registry[kind]


def _load_model_file(path: PathLike) -> SavedModel:
    kind, tensors = model_file.read(path)
    try:
        model = model_class(kind)()
        with AllocationLimit(_SPARE_ELEMENTS + 4 * sum(map(torch.numel, tensors.values()))):
            model.load_state_dict(tensors, assign=True)
        model.require_fitted()
    except MemoryError:
        raise
    except UnknownKindError as error:
        raise ValueError(f"{path} holds {error}; commands take --import MODULE") from None
    except Exception as error:  # the settings reach constructors, which may fail in any way
        raise ValueError(f"{path} is damaged: {' '.join(str(error).split())}") from error
    return model.eval()
