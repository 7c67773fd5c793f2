"""Objects from an experiment file's `class_path` and `init_args`."""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

from seqprob.experiments.options import check_keys


def find_class(path: object) -> type:
    """The class of this dotted name. One without a dot is seqprob's."""
    name = f"{path}" if "." in f"{path}" else f"seqprob.{path}"
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot import {path}: {error}") from error
    if not isinstance(found, type):
        raise ValueError(f"{path} is not a class")
    return found


def class_path(kind: type) -> str:
    module = "seqprob" if kind.__module__.startswith("seqprob.") else kind.__module__
    return f"{module}.{kind.__qualname__}"


def check_arguments(kind: type, arguments: Mapping[str, Any]) -> None:
    parameters = inspect.signature(kind).parameters
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
        check_keys(arguments, list(parameters), f"{kind.__name__} setting")


def build(value: Any) -> Any:
    """The value, with an object in place of each mapping that has a `class_path`."""
    if isinstance(value, list):
        return list(map(build, value))
    if not isinstance(value, Mapping):
        return value
    if "class_path" not in value:
        return {key: build(item) for key, item in value.items()}
    check_keys(value, ["class_path", "init_args"], "key")
    kind, arguments = find_class(value["class_path"]), value.get("init_args") or {}
    check_arguments(kind, arguments)
    return kind(**build(arguments))
