"""Reading a tagged file in blocks of whole sentences."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, repeat

from seqprob.data.blocks import Parsed
from seqprob.data.corpus import Corpus
from seqprob.data.tagged.choice import Tags, choose_layout
from seqprob.data.tagged.layout import Layout, Lines
from seqprob.data.tokenizer import is_blank
from seqprob.runtime.files import PathLike, display_name


def sentence_runs(path: PathLike, texts: Iterable[str], layout: Layout) -> Iterator[Lines]:
    """`texts`, the file in runs of whole lines, as runs of whole sentences."""
    number = 1
    waiting: list[str] = []
    for text in chain(texts, [None]):
        if text is not None:
            if " \n" in text or "\t\n" in text:
                text = "\n".join(map(str.rstrip, text.split("\n"), repeat(" \t")))
            waiting.append(text)
            if layout.sentence_end not in text and not text.startswith("\n"):
                continue
        whole = "".join(waiting)
        end = len(whole) if text is None else _last_cut(whole, layout)
        waiting = [whole[end:]]
        if end:
            yield Lines(whole[:end].encode(), display_name(path), number)
            number += whole.count("\n", 0, end)


def _last_cut(text: str, layout: Layout) -> int:
    """After the last whole sentence. A document's marker stays with what follows it."""
    head, found, _ = text.rpartition(layout.sentence_end)
    cut = end = len(head) + len(found)
    while end:
        end = text.rfind("\n", 0, end - 1) + 1
        if layout.wordless and layout.wordless.match(text, end):
            cut = end
        elif text[end] != "\n":
            break
    return cut


def tagged_parts(
    path: PathLike, start: str, texts: Iterator[str], tags: Tags | None, usual: Tags | None = None
) -> Iterator[Parsed]:
    """A file that begins with `start`. Without `tags`, its words alone.

    See `choose_layout` for `usual`.
    """
    if is_blank(start):
        texts = iter([start := "".join(texts)])
        if is_blank(start):
            return
    layout = choose_layout(path, start.lstrip(" \t\n"), "auto" if tags is None else tags, usual)
    continues = False
    for lines in sentence_runs(path, texts, layout):
        if continues or not lines.text.isspace():
            yield Parsed(partial(_corpus, lines, layout, tags), len(lines.text), continues)
            continues = True


def _corpus(lines: Lines, layout: Layout, tags: Tags | None) -> Corpus:
    block = layout.parse(lines)
    if tags is None or not len(block.words):
        return block.corpus()
    ids, names = block.read_tags()
    layout.check_tags(block, ids, names)
    return replace(block.corpus((ids, names)), tag_place=layout.name)
