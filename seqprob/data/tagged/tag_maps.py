"""Maps from one tag set to another."""

import os
from collections.abc import Mapping

from seqprob.data.file_kinds import read_plain_text
from seqprob.data.tokenizer import split_fields
from seqprob.runtime.files import PathLike, display_name

TagMapSource = PathLike | Mapping[str, str]
"""`universal`, a mapping, or a file with a tag and its replacement on each line."""

# Petrov, Das and McDonald (2012). HYPH, NFP, AFX, ADD, GW and XX are later Penn Treebank tags.
_UNIVERSAL = {
    "NOUN": "NN NNS NNP NNPS",
    "VERB": "MD VB VBD VBG VBN VBP VBZ",
    "ADJ": "JJ JJR JJS AFX",
    "ADV": "RB RBR RBS WRB",
    "PRON": "PRP PRP$ WP WP$",
    "DET": "DT EX PDT WDT",
    "ADP": "IN",
    "NUM": "CD",
    "CONJ": "CC",
    "PRT": "POS RP TO",
    ".": "! # $ '' ( ) , -LRB- -RRB- . : ? `` \" HYPH NFP",
    "X": "FW LS SYM UH -NONE- ADD GW XX",
}


def resolve_tag_map(source: TagMapSource) -> dict[str, str]:
    """The mapping that a `tag_map=` argument stands for. The new tags map to themselves."""
    if source == "universal":
        source = {old: new for new, olds in _UNIVERSAL.items() for old in olds.split()}
    elif isinstance(source, str | os.PathLike):
        source = {
            old: new[-1] for old, new in read_table(source, "a tag and its new name", 1).items()
        }
    if not isinstance(source, Mapping) or set(map(type, [*source, *source.values()])) != {str}:
        raise ValueError("a tag map is 'universal', a file, or a mapping from strings to strings")
    return {new: new for new in source.values()} | dict(source)


def read_table(path: PathLike, expected: str, most: int | None = None) -> dict[str, list[str]]:
    """From each line's first field to its others, at most `most`. Lines with one key add up."""
    table: dict[str, list[str]] = {}
    for number, line in enumerate(read_plain_text(path).split("\n"), 1):
        if fields := split_fields(line):
            values = table[fields[0]] = list(dict.fromkeys(table.get(fields[0], []) + fields[1:]))
            if len(fields) == 1 or len(values) > (most or len(values)):
                raise ValueError(f"{display_name(path)}, line {number}: expected {expected}")
    if not table:
        raise ValueError(f"{display_name(path)} is empty")
    return table
