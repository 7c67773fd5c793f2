"""Files of options in YAML."""

import yaml

from seqprob.runtime.files import display_name, read_lines

_MOST_NODES = 100_000  # a few lines of aliases can stand for billions


def read_options(path: str) -> str:
    """The file's text, if it is a mapping in which no key hides another."""
    name, text = display_name(path), "".join(read_lines(path))
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"{name}, line {line}: not YAML: {error.problem}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{name} is not YAML: {error}") from None
    if not isinstance(root, yaml.MappingNode):
        raise ValueError(f"{name} sets no options; expected YAML lines such as `train: FILE`")
    nodes: list[yaml.Node] = [root]
    for node in nodes:
        if isinstance(node, yaml.MappingNode):
            _check_keys(node, name)
            nodes += [part for pair in node.value for part in pair]
        elif isinstance(node, yaml.SequenceNode):
            nodes += node.value
        if len(nodes) > _MOST_NODES:
            raise ValueError(f"{name} holds more than {_MOST_NODES:,} values")
    return text


def _check_keys(mapping: yaml.MappingNode, name: str) -> None:
    """YAML would keep only the last of two models with one name."""
    seen = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if key.value in seen:
                line = key.start_mark.line + 1
                raise ValueError(f"{name}, line {line}: {key.value!r} is given twice")
            seen.add(key.value)
