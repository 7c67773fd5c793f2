"""Second-order inference over a few candidate states for each token.

The cost of a token is the product of three neighbours' numbers of candidates, however many states
there are. `api` checks arguments and picks a back end: `cpu` (Numba), `cuda` (Triton) or
`reference` (plain torch). `incremental` takes one token at a time.
"""

from seqprob.ops.lattice.api import Paths, forward, kbest, marginals, viterbi
from seqprob.ops.lattice.structures import Candidates, Lattice, Transitions

__all__ = [
    "Candidates",
    "Lattice",
    "Paths",
    "Transitions",
    "forward",
    "kbest",
    "marginals",
    "viterbi",
]
