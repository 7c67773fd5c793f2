"""The settings that follow the size of the data, unless they are given.

They keep a fit on two CPU cores to seconds for a small text, and to minutes for a million tokens.
"""


def width(vocabulary_size: int) -> int:
    return 128 if vocabulary_size < 5000 else 256


def learning_rate(width: int) -> float:
    """Adam's best rate falls as layers widen (Yang et al. 2021)."""
    return min(2 / width, 0.02)


def candidates(width: int) -> int:
    """The output layer then costs about half of what an LSTM layer does."""
    return 3 * width


def epochs(tokens: int) -> int:
    return 7 if 10_000 <= tokens < 100_000 else min(max(round(12e6 / tokens), 1), 12)


def batch_tokens(tokens: int) -> int:
    """Small batches give a small text enough steps."""
    return min(max(tokens // 100, 32), 768)
