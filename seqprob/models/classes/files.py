"""The word-class files of other tools."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

from seqprob.data.file_kinds import read_plain_text
from seqprob.data.tokenizer import split_fields
from seqprob.runtime.files import PathLike, display_name

Layout = Literal["mkcls", "brown", "srilm"]

_WORD, _CLASS = r"(?P<word>[^ ]+)", r"(?P<label>[^ ]+)"
_PROBABILITY = r"(?:0?\.\d+|[01]\.?0*|\d(?:\.\d+)?[eE](?:-\d+|\+?0+))"
# Between layouts that fit as many lines, the earlier wins.
_LINES: dict[Layout, tuple[re.Pattern[str], str]] = {
    "brown": (re.compile(rf"(?P<label>[01]+) {_WORD} \d+"), "a path of bits, a word and its count"),
    # ClusterCat may add the word's count after the class's number.
    "mkcls": (re.compile(rf"{_WORD} (?=[^ ]+$|\d+ \d+$){_CLASS}.*"), "a word and its class"),
    "srilm": (
        re.compile(rf"{_CLASS}(?: {_PROBABILITY})? {_WORD}"),
        "a class, perhaps a probability, and one word",
    ),
}


class Member(NamedTuple):
    """A line of a file."""

    word: str
    label: str
    occurrences: int
    share: float


def check_layout(layout: str) -> None:
    if layout not in get_args(Layout):
        raise ValueError(f"the layout must be mkcls, brown or srilm, not {layout!r}")


def read_classes(
    path: PathLike, encoding: str = "utf-8", layout: Layout | None = None
) -> dict[str, str]:
    """Each word's class in a file, plain or compressed. Counts and probabilities are not read.

    Args:
        path: The file.
        encoding: Its encoding.
        layout: `mkcls` has lines of `word class`, as ClusterCat and word2vec write too; `brown`
            has `bits word count`; `srilm` has `class [probability] word`. By default, the one
            that fits the lines.
    """
    name, texts = display_name(path), read_plain_text(path, encoding).split("\n")
    lines = {n: line for n, text in enumerate(texts, 1) if (line := " ".join(split_fields(text)))}
    if not lines:
        raise ValueError(f"{name} is empty: it holds no classes")
    check_layout(layout := layout or _likeliest_layout(list(lines.values())))
    pattern, expected = _LINES[layout]
    classes: dict[str, str] = {}
    for number, line in lines.items():
        if (found := pattern.fullmatch(line)) is None:
            raise ValueError(f"{name}, line {number}: expected {expected}, not {line[:80]!r}")
        word, label = found["word"], found["label"]
        if classes.setdefault(word, label) != label:
            raise ValueError(
                f"{name}, line {number}: {word!r} is already in the class {classes[word]!r}, "
                "and a word can have only one"
            )
    return classes


def _likeliest_layout(lines: list[str]) -> Layout:
    fitting = {
        name: sum(map(bool, map(line.fullmatch, lines))) for name, (line, _) in _LINES.items()
    }
    best = max(_LINES, key=fitting.__getitem__) if any(fitting.values()) else "mkcls"
    pairs = [fields for line in lines if len(fields := line.split(" ")) == 2]
    if best != "mkcls" or not pairs:
        return best
    # In two columns, the classes are those that repeat or are numbers.
    first, second = map(set, zip(*pairs, strict=True))
    return "srilm" if len(first) < len(second) and not all(map(str.isdigit, second)) else best


def class_lines(members: Iterable[Member], layout: Layout) -> str:
    """A file's text."""
    template = {
        "mkcls": "{0.word}\t{0.label}\n",
        "brown": "{0.label}\t{0.word}\t{0.occurrences}\n",
        "srilm": "{0.label} {0.share:.7g} {0.word}\n",
    }[layout]
    lines = []
    for member in members:
        for text in member[:2]:
            if split_fields(text) != [text]:
                raise ValueError(f"{text!r} cannot be one field of a word-class file")
        lines.append(template.format(member))
    return "".join(lines)
