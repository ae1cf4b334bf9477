"""LaTeX tables that fit the width of the text, in which names stay text."""

import re
from collections.abc import Sequence

from artbench.base.text import printable

PREAMBLE = "% Needs \\usepackage{booktabs,graphicx}.\n"
MAX_LINES = 44
ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "·": r"$\cdot$", "±": r"$\pm$", "≈": r"$\approx$", "\ufffd": "?"}
    | {"[": "{[}", "*": "{*}"}  # after a line's end, these would be read as its options
)
LINE_END = r" \\ "


def escaped(text: str) -> str:
    return printable(" ".join(text.split())).translate(ESCAPES)


def wrapped(text: str, width: int, align: str = "l") -> str:
    """A cell of lines that break after a space or a name's punctuation."""
    lines = [""]
    for piece in re.findall(rf"[^ _/.:-]{{1,{width + 4}}}[ _/.:-]*|[ _/.:-]+", text):
        if lines[-1] and len(lines[-1] + piece.rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    if len(lines) == 1:
        return escaped(text)
    return rf"\begin{{tabular}}[c]{{@{{}}{align}@{{}}}}{LINE_END.join(map(escaped, lines))}\end{{tabular}}"


def table(caption: str, alignment: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The caption is text, and the cells are LaTeX. A table that is too long for a page goes on in another."""
    pages: list[list[Sequence[str]]] = [[]]
    for row in rows:
        if pages[-1] and sum(map(_height, [*pages[-1], row])) > MAX_LINES:
            pages.append([])
        pages[-1].append(row)
    return "".join(
        _float(f"Continued: {caption}" if number else caption, alignment, header, page)
        for number, page in enumerate(pages)
    )


def _height(row: Sequence[str]) -> int:
    return 1 + max(cell.count(LINE_END) for cell in row)


def _float(caption: str, alignment: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [
        r"\begin{table}[htbp]\centering\footnotesize\setlength{\tabcolsep}{3.5pt}",
        rf"\caption{{{escaped(caption)}}}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{@{{}}{alignment}@{{}}}}\toprule",
        " & ".join(header) + r" \\ \midrule",
        *(" & ".join(cells) + r" \\" for cells in rows),
        r"\bottomrule\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
