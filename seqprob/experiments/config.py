"""Reading experiment files."""

import os
import re
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from seqprob.experiments.entries import make_entries
from seqprob.experiments.options import Options
from seqprob.runtime.files import PathLike, inner_extension
from seqprob.runtime.text_lines import read_lines

PROVENANCE = "provenance"
"""The key under which a resolved config records versions and checksums. It sets nothing."""


_MOST_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        """A few lines of aliases can stand for more values than memory holds."""
        nodes = [node]
        for each in nodes:
            if len(nodes) > _MOST_VALUES:
                raise yaml.YAMLError(f"it holds more than {_MOST_VALUES:,} values")
            if isinstance(each, yaml.MappingNode):
                nodes += chain.from_iterable(each.value)
            elif isinstance(each, yaml.SequenceNode):
                nodes += each.value
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Keys stay as written, so that a model may be called `no`, and none replaces another."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and not key.tag.endswith(":merge"):
                if key.value in seen:
                    problem = f"{key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 1e-3 as a string.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def parse_yaml(text: str, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except RecursionError:
        raise ValueError(f"{source}: its values are nested too deeply") from None
    except (yaml.YAMLError, ValueError) as error:  # the latter for a date such as 2020-13-45
        mark = getattr(error, "problem_mark", None)
        place = f"{source}, line {mark.line + 1}" if mark else source
        raise ValueError(f"{place}: {getattr(error, 'problem', None) or error}") from None


def shipped_experiments() -> dict[str, Path]:
    """The package's own files, which a checkout keeps beside the package."""
    spec = find_spec("seqprob.configs")
    folders = spec.submodule_search_locations if spec else None
    folder = Path(next(iter(folders))) if folders else Path(__file__).parents[2] / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_experiment(name: PathLike) -> PathLike | None:
    """The file that `name`, such as `smoothers`, stands for; None if it is not an experiment's."""
    if not os.path.isfile(os.path.expanduser(name)):
        short = re.fullmatch(r"(?:configs[/\\])?([\w-]+)(?:\.yaml)?", os.fspath(name))
        if short and short[1] in (shipped := shipped_experiments()):
            return shipped[short[1]]
    return name if inner_extension(name) in (".yaml", ".yml") else None


def read_experiment(name: PathLike) -> dict[str, Any]:
    """The options that a file sets, checked."""
    path = find_experiment(name) or name
    settings = parse_yaml("".join(read_lines(path)), os.fspath(name))
    if not isinstance(settings, dict) or not settings:
        raise ValueError(f"{name} is not an experiment: it should set options such as models")
    settings = {key.replace("-", "_"): value for key, value in settings.items()}
    settings.pop(PROVENANCE, None)
    for split in ("train", "valid", "test"):
        if isinstance(settings.get(split), list):  # in Python, a list of strings is sentences
            settings[split] = [Path(str(file)) for file in settings[split]]
    try:
        options = Options.of(settings)
        if options.models is not None:
            make_entries(options.models, options)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return settings
