"""A report's table as Markdown, CSV and LaTeX."""

import math
import re
from collections.abc import Sequence

from artbench.base.text import points, printable
from artbench.board.report.tables import ReportTable, Value
from artbench.board.site import latex
from artbench.sheets.writing import csv_bytes, to_cell

MAX_LATEX_COLUMNS = 6
# An underscore within a word is plain text to Markdown, and most model names have one.
MARKDOWN_MARKS = re.compile(r"[\\`*\[\]<>|&~$@#]|(?<![^\W_])_|_(?![^\W_])")


def markdown_text(text: str) -> str:
    return MARKDOWN_MARKS.sub(r"\\\g<0>", printable(text))


def as_markdown(table: ReportTable) -> str:
    def cell(value: Value | None) -> str:
        if value is None:
            return "–"
        mean = f"**{points(value.mean)}**" if value.best else points(value.mean)
        tie = " ≈" if value.tied and not value.best else ""
        return mean + ("" if value.sd is None else f" ± {points(value.sd)}") + tie

    rows = [
        list(map(markdown_text, [table.corner, *table.columns])),
        ["---", *["---:"] * len(table.columns)],
        *([markdown_text(label), *map(cell, values)] for label, values in table.lines),
    ]
    body = "\n".join(f"| {' | '.join(cells)} |" for cells in rows)
    return f"### {markdown_text(table.title)}\n\n{body}\n\n{markdown_text(table.notes)}\n"


def as_csv(table: ReportTable) -> bytes:
    """Shares from 0 to 1. Each column is followed by whichever of its SD, ties and seeds it has."""
    columns: list[Sequence[object]] = [[printable(label) for label, _ in table.lines]]
    header = [table.corner]
    for number, title in enumerate(table.columns):
        values = [line[number] for _, line in table.lines]
        fields: dict[str, Sequence[object]] = {
            "": [each and round(each.mean, 6) for each in values],
            " sd": [round(each.sd, 6) if each and each.sd is not None else None for each in values],
            " tied": [each and each.tied for each in values],
            " seeds": [each and each.seeds for each in values if any(other and other.seeds > 1 for other in values)],
        }
        for suffix, cells in fields.items():
            if not suffix or any(cell is not None for cell in cells):
                header.append(printable(title) + suffix)
                columns.append(cells)
    # The writer guards cells, and not a header.
    return csv_bytes(list(map(to_cell, header)), zip(*columns, strict=True))


def as_latex(table: ReportTable) -> str:
    """Columns that would make it too small to read go on in another table."""

    def cell(value: Value | None) -> str:
        if value is None:
            return "--"
        mean = rf"\textbf{{{points(value.mean)}}}" if value.best else points(value.mean)
        tie = r"$^\approx$" if value.tied and not value.best else ""
        return tie + mean + ("" if value.sd is None else rf"\,{{\scriptsize$\pm${points(value.sd)}}}")

    count = len(table.columns)
    step = 2 * math.ceil(count / math.ceil(count / MAX_LATEX_COLUMNS) / 2)  # even, so that a task's pair stays together
    parts = []
    for start in range(0, count, step):
        titles = table.columns[start : start + step]
        header = [table.corner, *(latex.wrapped(title, 10, "r") for title in titles)]
        rows = [[latex.wrapped(label, 26), *map(cell, values[start : start + step])] for label, values in table.lines]
        caption = f"{table.title}{', more columns' if start else ''}. {table.notes}"
        parts.append(latex.table(caption, "l" + "r" * len(titles), header, rows))
    return latex.PREAMBLE + "".join(parts)
