"""The CRF tagger's network: embeddings of words and their spelling, read in both directions."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Encoder(nn.Module):
    """A bidirectional LSTM (Huang, Xu and Yu 2015) over the sum of each token's features.

    Args:
        features: How many have an embedding. Row 0 stands for none.
        width: The size of the embeddings and of each direction.
        tags: How many scores a token gets.
        dropout: The share of units dropped before and after the LSTM, and half that of features.
    """

    def __init__(self, features: int, width: int, tags: int, dropout: float) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(torch.randn(features, width) * 0.02)
        self.norm = nn.LayerNorm(width)
        self.rightward = nn.LSTM(width, width, batch_first=True)
        self.leftward = nn.LSTM(width, width, batch_first=True)
        self.output = nn.Linear(3 * width, tags)
        self.dropout = dropout

    def forward(self, rows: Tensor, mask: Tensor) -> Tensor:
        """Scores `[B, T, tags]` for features `rows[B, T, F]`; `mask[B, T]` marks a prefix."""
        if self.training:
            rows = rows * (torch.rand(rows.shape, device=rows.device) >= self.dropout / 2)
        summed = F.embedding_bag(rows.flatten(0, 1), self.embeddings, mode="sum", padding_idx=0)
        words = self._drop(self.norm(summed).view(*mask.shape, -1))
        # Reversing each sentence by hand keeps the fast kernels, which packed sequences lose.
        steps = torch.arange(mask.shape[1], device=mask.device)
        mirror = (
            (mask.sum(1, keepdim=True) - 1 - steps).where(mask, steps)[..., None].expand_as(words)
        )
        after = self.leftward(words.gather(1, mirror))[0].gather(1, mirror)
        context = self._drop(torch.cat([self.rightward(words)[0], after], 2))
        return self.output(torch.cat([words, context], 2))

    def _drop(self, units: Tensor) -> Tensor:
        return F.dropout(units, self.dropout, self.training)
