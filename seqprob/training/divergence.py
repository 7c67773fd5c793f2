"""The error of a run whose loss runs away."""


class DivergenceError(ValueError):
    """The loss became NaN or infinite, or grew far beyond where it began.

    Attributes:
        kept: Whether an epoch had been judged by then, so that the module holds the best one.
    """

    def __init__(self, message: str, kept: bool = False) -> None:
        super().__init__(message)
        self.kept = kept
