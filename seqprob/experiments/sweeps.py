"""One entry for each combination of listed values."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

_MOST_ROWS = 10_000


def combinations(sweep: object) -> Iterator[dict[str, Any]]:
    """Each choice of one value for every setting, the last setting changing fastest."""
    if not isinstance(sweep, Mapping):
        raise ValueError("sweep must give a list of values for each setting")
    for name, values in sweep.items():
        if not isinstance(values, list | tuple | range) or not values:
            raise ValueError(f"the sweep of {name} must be a list of values, not {values!r}")
    if (rows := math.prod(map(len, sweep.values()))) > _MOST_ROWS:
        raise ValueError(f"its sweep has {rows:,} combinations, and the limit is {_MOST_ROWS:,}")
    return (dict(zip(sweep, values, strict=True)) for values in product(*sweep.values()))


def with_settings(arguments: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """A copy with the chosen values. `smoothing.alpha` reaches into a mapping."""
    result = dict(arguments)
    for name, value in chosen.items():
        outer, dot, inner = name.partition(".")
        if dot and not isinstance(result.get(outer, {}), Mapping):
            raise ValueError(f"to sweep {name}, init_args must give {outer} as a mapping")
        result[outer] = with_settings(result.get(outer, {}), {inner: value}) if dot else value
    return result


def row_name(template: str, chosen: Mapping[str, Any]) -> str:
    """The name with each `{setting}` filled in, and the other settings after it."""
    name, rest = template, []
    for setting, value in chosen.items():
        name = name.replace(f"{{{setting}}}", label(value))
        if f"{{{setting}}}" not in template:
            rest.append(f"{setting}={label(value)}")
    return f"{name} ({', '.join(rest)})" if rest else name


def label(value: Any) -> str:
    """A swept value in few characters."""
    if not isinstance(value, Mapping):
        return str(value)
    named = ("name", "class_path", "init_args")
    return " ".join(label(v) if key in named else f"{key}={label(v)}" for key, v in value.items())
