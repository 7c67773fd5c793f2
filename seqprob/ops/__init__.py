"""Algorithms on tensors. Nothing here knows a vocabulary, a file or a model."""

from typing import TYPE_CHECKING

from seqprob.runtime.lazy import lazy_exports

if TYPE_CHECKING:
    from seqprob.ops import lattice as lattice
    from seqprob.ops.chain.api import entropy as entropy
    from seqprob.ops.chain.api import kbest as kbest
    from seqprob.ops.chain.api import log_likelihood as log_likelihood
    from seqprob.ops.chain.api import log_partition as log_partition
    from seqprob.ops.chain.api import marginals as marginals
    from seqprob.ops.chain.api import path_score as path_score
    from seqprob.ops.chain.api import sample as sample
    from seqprob.ops.chain.api import semiring_sum as semiring_sum
    from seqprob.ops.chain.api import viterbi as viterbi
    from seqprob.ops.logspace import logaddexp as logaddexp
    from seqprob.ops.logspace import logsumexp as logsumexp
    from seqprob.ops.semirings import Semiring as Semiring

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "chain.api": [
            "entropy",
            "kbest",
            "log_likelihood",
            "log_partition",
            "marginals",
            "path_score",
            "sample",
            "semiring_sum",
            "viterbi",
        ],
        "lattice": ["lattice"],
        "logspace": ["logaddexp", "logsumexp"],
        "semirings": ["Semiring"],
    },
)
