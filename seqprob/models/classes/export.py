"""A class model's words as the lines of a word-class file."""

import torch
from torch import Tensor

from seqprob.contracts import LanguageModel
from seqprob.data import UNK, Vocabulary
from seqprob.models.classes.files import Layout, Member, check_layout, class_lines
from seqprob.models.classes.hierarchy import bit_paths
from seqprob.models.classes.membership import RESERVED
from seqprob.models.tables import Tables

_MOST_LEAVES = 4096


def classes_text(
    vocabulary: Vocabulary, members: Tables, transitions: LanguageModel, layout: Layout
) -> str:
    """The words by class, the commonest first. `<unk>` is listed too, to mark its class."""
    check_layout(layout)
    classes, counts = members.classes, members.counts
    ids = counts.argsort(descending=True, stable=True)
    ids = ids[(ids != vocabulary.bos_id) & (ids != vocabulary.eos_id)]
    labels = _labels(transitions, torch.bincount(classes, counts.double()), layout)
    words = list(vocabulary.words)
    words[vocabulary.unk_id] = UNK
    columns = ids, classes[ids], counts[ids], members.log_probs[ids].exp()
    rows = [
        Member(words[id_], labels[label], count, share)
        for id_, label, count, share in zip(*(column.tolist() for column in columns), strict=True)
    ]
    by_number = layout != "brown"
    rows.sort(key=lambda row: (by_number * len(row.label), row.label))
    return class_lines(rows, layout)


def _labels(transitions: LanguageModel, sizes: Tensor, layout: Layout) -> list[str]:
    """What the file calls each class. Tools that read mkcls's files want numbers."""
    names = transitions.vocabulary.words
    ordinary = names[len(RESERVED) :]
    if layout == "brown":
        return _paths(transitions, sizes)
    if not all(name.isascii() and name.isdigit() for name in ordinary):
        return names
    spare = "0" if "0" not in ordinary else str(max(map(int, ordinary)) + 1)
    numbers = [spare] * len(RESERVED) + ordinary
    # SRILM's classes share one name space with the words.
    return [f"CLASS-{number:0>5}" for number in numbers] if layout == "srilm" else numbers


def _paths(transitions: LanguageModel, sizes: Tensor) -> list[str]:
    count = len(transitions.vocabulary)
    if count > _MOST_LEAVES + len(RESERVED):
        raise ValueError(f"bit paths can be made for {_MOST_LEAVES:,} classes, not {count:,}")
    labels = torch.arange(count, device=sizes.device)
    state = transitions.step(transitions.start(count, bos=False), labels)
    sizes = sizes.clamp(min=1)
    bos, eos = transitions.vocabulary.bos_id, transitions.vocabulary.eos_id
    sizes[bos], sizes[eos] = float(sizes[eos]), 0  # nothing follows an end
    leaves = labels[(labels != bos) & (labels != eos)]
    paths = bit_paths(transitions.predict(state).exp() * sizes[:, None], leaves)
    by_label = dict(zip(leaves.tolist(), paths, strict=True))
    return [by_label.get(label, "") for label in range(count)]
