"""Cutting raw prose into sentences and words, by Unicode properties rather than by language."""

from collections.abc import Iterable, Iterator

import regex

# These scripts put no spaces between words, so each written character is a token.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}_\u00ad\u200c\u200d]--[{_UNSPACED}]]"
_TITLE = "Mrs|Mr|Ms|Dr|Prof|St|Sr|Jr|Mt|Gen|Sen|Rep|Gov|Rev|Capt|Col|Lt|Sgt|vs|cf|Fig|Vol|pp"
_TOKEN = regex.compile(
    rf"""
      [a-zA-Z]++(?=[ ])                                      # the common case, quickly
    | <(?i:unk|/?s)>
    | (?:{_TITLE})\. | (?:\p{{L}}\p{{M}}*\.){{2,9}}+(?!{_LETTER})  # Dr.  e.g.
    | (?!I)\p{{Lu}}\p{{M}}*\.(?=[^\S\n]++\p{{Lu}})                # an initial
    | {_LETTER}++(?:(?:['’-]|(?<=\d)[.,:](?=\d)){_LETTER}++)*+     # don't  3.14
    | \.{{2,}} | -{{2,}}
    | \n
    | \p{{Regional_Indicator}}{{1,2}}\p{{M}}*                      # \X is quadratic in flags
    | (?![\s\u200b\ufeff])\X
    """,
    regex.VERBOSE | regex.V1,
)
_CLOSERS = r"""[\p{Pe}\p{Pf}\p{Pi}"']*+"""
_SENTENCE_END = regex.compile(
    rf"""
    [\p{{Sentence_Terminal}}…]
    (?: (?<=[。！？｡]) [。！？｡]*+ [\p{{Pe}}\p{{Pf}}]*+
      | (?<!\b(?:{_TITLE}|(?!I)\p{{Lu}}\p{{M}}*|\p{{L}}\.\p{{L}})\.)  # no title or initial
        {_CLOSERS} (?:[^\S\n]»)? (?=[^\S\n]++[^\p{{Ll}}»])
    )
    """,
    regex.VERBOSE | regex.V1,
)
_PARAGRAPH_BREAK = regex.compile(r"\n\s*\n")
_LAST_BLANK_LINE = regex.compile(r"(?r)(?:\n|\A)[^\S\n]*\n")
_LONG_PARAGRAPH = 1 << 18  # characters


def cut_words(lines: str) -> str:
    """The same lines, with spaces between their tokens."""
    return " ".join(_TOKEN.findall(lines))


def cut_sentences(text: str) -> str:
    """One sentence a line. Blank lines part paragraphs, and other line breaks are spaces."""
    paragraphs = (paragraph.replace("\n", " ") for paragraph in _PARAGRAPH_BREAK.split(text))
    return _SENTENCE_END.sub("\\g<0>\n", "\n".join(paragraphs)) + "\n"


def whole_sentences(blocks: Iterable[str]) -> Iterator[str]:
    """Raw text in blocks of whole lines, as blocks that end where a sentence does."""
    held: list[str] = []
    size = 0
    for block in blocks:
        end = blank.end() if (blank := _LAST_BLANK_LINE.search(block)) else 0
        if (size := len(block) - end + (0 if end else size)) > _LONG_PARAGRAPH:
            end += _last_sentence_start(block[end:].replace("\n", " "))
        if end:
            yield "".join([*held, block[:end]])
            held, size = [], len(block) - end
        held.append(block[end:])
    if size:
        yield "".join(held)


def _last_sentence_start(paragraph: str) -> int:
    """0 if it has only one."""
    for start in (len(paragraph) - 4096, 0):
        if ends := [found.end() for found in _SENTENCE_END.finditer(paragraph, max(start, 0))]:
            return ends[-1]
    return 0
