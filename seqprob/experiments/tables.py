"""A table of strings, written for each place where it may be shown. Its cells stay text."""

import csv
import html
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from seqprob.runtime.terminal import printable

_MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|~&$!#@:]|(?<=www)\.", re.IGNORECASE)
_ASCII = str.maketrans({"∞": "inf", "±": "+/-", "–": "-"})
_LATEX = str.maketrans(
    {
        **{special: f"\\{special}" for special in "&%$#_{}"},
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
        # After a line's end, [ and * would be arguments. The rest would form ligatures.
        **{"[": "{[}", "*": "{*}", "-": "-{}", "`": "{`}", "'": "'{}"},
        **{"∞": r"$\infty$", "±": r"$\pm$", "–": "--"},
    }
)


class Table(NamedTuple):
    """The first column is names, and the others are figures."""

    headings: list[str]
    lines: list[list[str]]

    def to_text(self) -> str:
        """For a terminal, which may have no more than ASCII."""
        from rich.cells import cell_len

        cells = [
            [printable(name), *(printable(figure).translate(_ASCII) for figure in figures)]
            for name, *figures in (self.headings, *self.lines)
        ]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])

        def aligned(line: list[str]) -> str:
            gaps = [
                " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
            ]
            figures = map(str.__add__, gaps[1:], line[1:])
            return "  ".join([line[0] + gaps[0], *figures]).rstrip()

        return "\n".join(map(aligned, cells))

    def to_markdown(self) -> str:
        cells = [list(map(markdown_text, line)) for line in (self.headings, *self.lines)]
        cells.insert(1, ["---", *["---:"] * (len(self.headings) - 1)])
        return "\n".join(f"| {' | '.join(line)} |" for line in cells)

    def to_latex(self) -> str:
        """A `tabular`, for the booktabs package."""
        head, *body = (
            " & ".join(map(latex_text, line)) + r" \\" for line in (self.headings, *self.lines)
        )
        begin = rf"\begin{{tabular}}{{l{'r' * (len(self.headings) - 1)}}}"
        rules = [begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
        return "\n".join(rules)

    def to_html(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            first, *rest = map(html_text, cells)
            figures = "".join(f"<{tag}>{cell}</{tag}>" for cell in rest)
            return f'<tr><{tag} style="text-align:left">{first}</{tag}>{figures}</tr>'

        body = "".join(line("td", cells) for cells in self.lines)
        return f"<table><thead>{line('th', self.headings)}</thead><tbody>{body}</tbody></table>"


def markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", printable(text))


def latex_text(text: str) -> str:
    return re.sub(r"(?<=[-'])\{\}(?![-'])", "", printable(text).translate(_LATEX))


def html_text(text: str) -> str:
    return html.escape(printable(text))


def to_csv(lines: Iterable[Sequence[Any]]) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def inert(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        # Some spreadsheets split at semicolons whatever the quotes.
        return re.sub(r"(^|;)(?=[\s\"]*[=+\-@])", r"\1'", printable(cell))

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, line) for line in lines)
    return text.getvalue()
