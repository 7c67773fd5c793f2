"""Writing safetensors in pieces. The library's own writer needs all tensors in memory at once."""

import json
import struct
from collections.abc import Mapping
from typing import IO

import torch
from torch import Tensor

from seqprob.runtime import memory

_TYPE_NAMES = {
    torch.bool: "BOOL",
    torch.uint8: "U8",
    torch.bfloat16: "BF16",
    torch.complex64: "C64",
    **{getattr(torch, f"int{bits}"): f"I{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"uint{bits}"): f"U{bits}" for bits in (16, 32, 64)},
    **{getattr(torch, f"float{bits}"): f"F{bits}" for bits in (16, 32, 64)},
}


def write_safetensors(
    file: IO[bytes], tensors: Mapping[str, Tensor], metadata: Mapping[str, str]
) -> None:
    """The tensors may share memory, lie on any device, or be mapped and larger than memory."""
    # With the widest types first, every tensor starts at a multiple of its width.
    names = sorted(tensors, key=lambda name: (-tensors[name].element_size(), name))
    header: dict[str, object] = {"__metadata__": dict(metadata)}
    end = 0
    for name in names:
        tensor = tensors[name]
        if tensor.dtype not in _TYPE_NAMES:
            raise ValueError(f"a model file cannot hold {name}, whose type is {tensor.dtype}")
        start, end = end, end + tensor.nbytes
        kind, shape = _TYPE_NAMES[tensor.dtype], list(tensor.shape)
        header[name] = {"dtype": kind, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(struct.pack("<Q", len(text)) + text)
    for name in names:
        flat = tensors[name].detach().contiguous()
        for piece in memory.pieces(flat.as_strided((flat.numel(),), (1,)).view(torch.uint8)):
            file.write(piece.cpu().numpy().data)
