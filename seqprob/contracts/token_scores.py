"""The result of scoring sentences token by token."""

from typing import NamedTuple

from torch import Tensor


class TokenScores(NamedTuple):
    """One sentence's E events, on the CPU."""

    tokens: list[str]
    """As spelled in the text, and then `</s>` unless the end was left out."""
    log_probs: Tensor
    """`[E]`: log P(token | the tokens before it), in nats."""
    unknown: Tensor
    """`[E]`: whether the token was scored as `<unk>`."""
    orders: Tensor | None
    """`[E]`: the length of the longest n-gram that matched, for models made of n-grams."""
