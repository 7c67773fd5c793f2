#!/usr/bin/env python
"""Write docs/api.md from the signatures and docstrings of the public names."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import seqprob as sp

PAGE = Path(__file__).parents[1] / "docs/api.md"

_INTRODUCTION = """# API reference

Every public name, after `import seqprob as sp`. A class lists the members that its bases lack.
`help()` gives the types, and each method's arguments. `scripts/api_reference.py` writes this page.
"""


def page() -> str:
    sections = {
        "Text": ["data"],
        "Models": ["contracts", "models"],
        "Evaluation": ["evaluation", "experiments"],
        "Decoding": ["decoding"],
        "Operations": ["ops"],
        "Several processes": ["runtime"],
    }
    public = {name: getattr(sp, name) for name in sp.__all__}
    public |= {f"ops.{name}": getattr(sp.ops, name) for name in sp.ops.__all__}
    entries: dict[str, list[str]] = {title: [] for title in sections}
    titles = {package: title for title, packages in sections.items() for package in packages}
    for name, value in public.items():
        if callable(value):
            entries[titles[value.__module__.split(".")[1]]] += _entry(name, value)
    parts = [part for title, own in entries.items() for part in (f"## {title}\n", *own)]
    return "\n".join([_INTRODUCTION, *parts])


def _entry(name: str, value: Any) -> Iterator[str]:
    yield f"### {name}\n"
    is_class = inspect.isclass(value)
    if not (is_class and inspect.isabstract(value)):
        call = textwrap.fill(f"sp.{name}{_signature(value)}", 100, subsequent_indent="    ")
        yield f"```text\n{call}\n```\n"
    yield _markdown(inspect.getdoc(value) or "") + "\n"
    if is_class and (members := list(_members(value))):
        yield "\n".join(["| Member | Meaning |", "|---|---|", *members]) + "\n"


def _signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return re.sub(r"<function .*? at \w+>", "...", str(inspect.Signature(bare)))


def _markdown(docstring: str) -> str:
    """A docstring, with its `Args` and `Attributes` as lists."""
    return re.sub(r"^    (\w+): ", r"- `\1`: ", docstring, flags=re.M).replace("\n        ", "\n  ")


def _members(cls: type) -> Iterator[str]:
    """The public members that no public base class has."""
    exported = [getattr(sp, name) for name in sp.__all__]
    described = [b for b in cls.__mro__[1:] if b in exported or "seqprob" not in b.__module__]
    for name in dir(cls):
        if name.startswith("_") or any(hasattr(base, name) for base in described):
            continue
        member = getattr(cls, name)
        if inspect.isroutine(member) or isinstance(member, property):
            call = name + (_signature(member) if callable(member) else "")
            summary = " ".join((inspect.getdoc(member) or "").split("\n\n")[0].split())
            yield "| `{}` | {} |".format(call, summary.replace("|", "\\|"))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
