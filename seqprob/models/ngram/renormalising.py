"""Back-off weights that make every context sum to 1, given its listed probabilities."""

import math
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from seqprob.ops.segments import owners
from seqprob.ops.trie import BackoffTables, score_ngrams
from seqprob.runtime.threads import parallel_map

# Probabilities are stored in float32, so 1 minus their sum cannot be known below this.
RESOLUTION = 1e-7


class Successors(NamedTuple):
    """The N listed n-grams hw of C contexts, in float64."""

    rows: slice
    contexts: Tensor
    """`[N]`, from 0 to C - 1."""
    probs: Tensor
    """`[N]`: P(w | h)."""
    lower_probs: Tensor
    """`[N]`: P(w | h')."""
    left: Tensor
    """`[C]`: the mass of the unlisted words after h."""
    lower_left: Tensor
    """`[C]`: the mass of the same words after h'."""


def successors(tables: BackoffTables, order: int, contexts: slice) -> Successors:
    """The n-grams of this order that extend a run of rows."""
    rows, fanouts = tables.trie.successors(contexts)
    owner, probs = owners(fanouts), tables.log_probs.at(order, rows).double().exp()
    lower = probs
    if len(probs):
        lower = score_ngrams(tables, tables.trie.ngrams(rows)[:, 1:]).double().exp()
    left, lower_left = (
        probs.new_ones(len(fanouts)).index_add_(0, owner, p, alpha=-1).clamp_(min=RESOLUTION)
        for p in (probs, lower)
    )
    return Successors(rows, owner, probs, lower, left, lower_left)


def renormalize(tables: BackoffTables) -> None:
    """Set the back-off weights of unquantised tables, in place (Katz 1987)."""
    backoffs = tables.backoffs.data

    def set_weights(order: int, contexts: slice) -> None:
        listed = successors(tables, order, contexts)
        # A context that had no mass to pass on gets none from rounding errors.
        closed = (backoffs[contexts] == -math.inf) & (listed.left < 100 * RESOLUTION)
        backoffs[contexts] = torch.where(closed, -math.inf, (listed.left / listed.lower_left).log())

    for order in tables.orders()[1:]:
        parallel_map(
            partial(set_weights, order), tables.trie.context_chunks(order), backoffs.device
        )
