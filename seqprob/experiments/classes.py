"""Objects from an experiment file's `class_path` and `init_args`."""

import inspect
import pkgutil
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from seqprob.experiments.options import check_keys
from seqprob.runtime.user_code import importing_from


def find_class(path: object) -> type:
    """The class of this dotted name. One without a dot is seqprob's.

    Its module may be installed, or lie in the working folder.
    """
    name = f"{path}" if "." in f"{path}" else f"seqprob.{path}"
    try:
        with nullcontext() if name.startswith("seqprob.") else importing_from():
            found = pkgutil.resolve_name(name)
    except Exception as error:  # the user's code may fail in any way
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


def build(value: Any, setting: str = "") -> Any:
    """The value, with an object in place of each mapping that has a `class_path`.

    A smoother or an architecture may also be a dotted name. The model itself makes the latter.
    """
    if setting in ("smoothing", "architecture") and isinstance(value, str) and "." in value:
        value = {"class_path": value}
    if isinstance(value, list):
        return list(map(build, value))
    if not isinstance(value, Mapping):
        return value
    if "class_path" not in value:
        return {key: build(item, key) for key, item in value.items()}
    check_keys(value, ["class_path", "init_args"], "key")
    kind, arguments = find_class(value["class_path"]), value.get("init_args") or {}
    if setting == "architecture":
        if arguments:
            raise ValueError("give an architecture's arguments as the model's options")
        return kind
    check_arguments(kind, arguments)
    return kind(**build(arguments))
