"""Checks of settings, with messages that name the setting."""

from numbers import Integral, Real


def check_integer(name: str, value: object, low: int, high: int | None = None) -> None:
    """Raise `ValueError` unless `value` is a whole number from `low` to `high`."""
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or not low <= value <= (value if high is None else high):  # type: ignore[operator]
        allowed = f"of {low} or more" if high is None else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number {allowed}, not {value!r}")


def check_number(
    name: str, value: object, low: float, high: float = float("inf"), *, closed: bool = False
) -> None:
    """Raise `ValueError` unless `low < value < high`. With `closed`, `low` is allowed too."""
    if not isinstance(value, Real) or not (low < float(value) < high or (closed and value == low)):
        lower = f"of {low:g} or more" if closed else f"above {low:g}"
        upper = "" if high == float("inf") else f" and below {high:g}"
        raise ValueError(f"{name} must be a number {lower}{upper}, not {value!r}")


def check_seed(seed: object, name: str = "seed") -> None:
    """Raise `ValueError` unless torch's generators take this seed."""
    check_integer(name, seed, 0, 2**63 - 1)
