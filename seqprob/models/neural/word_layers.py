"""The two layers that know the vocabulary, which every architecture shares."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from seqprob.models.neural.fused_softmax import log_normalizers
from seqprob.models.neural.sampled_softmax import inclusion_chances, sampled_losses

_CPU_LOGITS, _DEVICE_LOGITS = 1 << 21, 1 << 26
_HAS_AVX512 = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)

TrainingLoss = Callable[[Tensor, Tensor], Tensor]
"""`features[N, D]` and `targets[N]` to the loss `[N]` of each target."""


class WordLayers(nn.Module):
    """The embeddings and the softmax layer. If `tied`, they have one matrix (Press and Wolf 2017).

    Attributes:
        weight: `[V, D]`: the softmax layer's.
        bias: `[V]`. That of `bos_id`, which is never predicted, is not used.
        inputs: `[V, D]`: the embeddings, or None if they are `weight`.
    """

    def __init__(self, size: int, width: int, bos_id: int | None, tied: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(size, width).uniform_(-0.1, 0.1))
        self.bias = nn.Parameter(torch.zeros(size))
        self.inputs = None if tied else nn.Parameter(torch.empty(size, width).uniform_(-0.1, 0.1))
        self.bos_id = bos_id

    def embed(self, ids: Tensor) -> Tensor:
        """`[..., D]` for int64 `ids[...]`."""
        return F.embedding(ids, self.weight if self.inputs is None else self.inputs)

    def prepare(self, counts: Tensor, candidates: int) -> TrainingLoss:
        """Start near the unigram model of `counts[V]`, and give the loss to train by.

        It scores about `candidates` words, and is exact if that is all of them.
        """
        with torch.no_grad():
            self.bias.copy_((counts / counts.sum()).log().nan_to_num(neginf=0))
        chances = inclusion_chances(counts, candidates)

        def sampled(features: Tensor, targets: Tensor) -> Tensor:
            return sampled_losses(features, self.weight, self.bias, targets, chances)

        def exact(features: Tensor, targets: Tensor) -> Tensor:
            bias = self._bias_without_bos()
            own = (features * F.embedding(targets, self.weight)).sum(1)
            return (
                log_normalizers(features, self.weight, bias) - own - bias.index_select(0, targets)
            )

        return sampled if candidates < len(counts) else exact

    def distribution(self, features: Tensor) -> Tensor:
        """`[N, V]`: every word's log-probability given `features[N, D]`, in float32 or better."""
        return _log_softmax(F.linear(features, self.weight, self._bias_without_bos()))

    def log_probs(self, features: Tensor, targets: Tensor) -> Tensor:
        """`[N]`: that of each of `targets[N]`. Only a few rows of logits exist at a time."""
        weight: Tensor = self.weight
        bias = self._bias_without_bos()
        rows = max(64, (_CPU_LOGITS if features.is_cpu else _DEVICE_LOGITS) // len(bias))
        if len(targets) > rows:  # enough work to repay a copy
            weight, bias = _aligned(weight, bias)

        def pick(features: Tensor, targets: Tensor) -> Tensor:
            linear = _recurring_linear if len(targets) == rows else F.linear
            return _log_softmax(linear(features, weight, bias)).gather(1, targets[:, None])[:, 0]

        chunks = zip(features.split(rows), targets.split(rows), strict=True)
        if torch.is_grad_enabled():  # the backward pass makes the logits again
            return torch.cat([checkpoint(pick, *chunk, use_reentrant=False) for chunk in chunks])
        return torch.cat([pick(*chunk) for chunk in chunks])

    def _bias_without_bos(self) -> Tensor:
        bias = self.bias.clone()
        if self.bos_id is not None:
            bias[self.bos_id] = -math.inf
        return bias


def _aligned(weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """`weight[K, D]` and `bias[K]`, with impossible words added up to a multiple of 16.

    A matrix product can take half as long again when the rows that it writes are not aligned.
    """
    extra = -len(bias) % 16
    return F.pad(weight, (0, 0, 0, extra)), F.pad(bias, (0, extra), value=-math.inf)


def _recurring_linear(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`F.linear` for a shape that comes often, so that it pays oneDNN to compile for it.

    MKL, which torch would call, is a fifth slower on AMD's processors that have AVX-512.
    """
    plain = torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")
    if _HAS_AVX512 and features.is_cpu and features.dtype == torch.float32 and not plain:
        return torch.ops.mkldnn._linear_pointwise(features, weight, bias, "none", [], "")
    return F.linear(features, weight, bias)


def _log_softmax(logits: Tensor) -> Tensor:
    return logits.log_softmax(1, dtype=torch.promote_types(logits.dtype, torch.float32))
