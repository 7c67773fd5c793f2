"""A small English corpus that needs no download: the prose of Python's built-in help."""

import re

from seqprob.data import Corpus, Tokenizer, prose

_WORD = re.compile(r"[A-Za-z]{2,}[,.;:]?")


def python_docs(tokenizer: Tokenizer) -> Corpus:
    """Each sentence once: the topics quote one another, and repeats would leak into a test set."""
    from pydoc_data.topics import topics

    paragraphs = (part for topic in topics.values() for part in re.split(r"\n\s*\n", topic))
    sentences = prose.cut_sentences("\n\n".join(filter(_is_prose, paragraphs))).split("\n")
    distinct = {
        " ".join(prose.cut_words(sentence).lower().split()): sentence for sentence in sentences
    }
    return Corpus.from_sentences(distinct.values(), tokenizer).without_blanks()


def _is_prose(paragraph: str) -> bool:
    """Not a heading, a table, a grammar rule or code."""
    words = paragraph.split()
    plain = sum(_WORD.fullmatch(word) is not None for word in words)
    is_markup = any(mark in paragraph for mark in ("::=", ">>>", "+---", "====", "****"))
    return len(words) > 4 and plain > len(words) / 2 and words[-1][-1] in ".:)" and not is_markup
