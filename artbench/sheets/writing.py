"""Writing CSV in which text stays text: no spreadsheet takes a cell for a formula."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from typing import BinaryIO

_FORMULA_START = re.compile(r"'*[=+\-@\t\r]")
# What a spreadsheet would turn into another number or a date: 1976.10, 007, 3-4, 1e5, or more digits than it shows.
_NUMBER_LIKE = re.compile(r"'*(?![1-9][0-9]{0,10}$)[0-9][0-9.,:/%eE -]+")
# What `to_editable_cell` guards, for a page that writes such a sheet in JavaScript.
NEEDS_APOSTROPHE = f"^(?:{_FORMULA_START.pattern}|{_NUMBER_LIKE.pattern}$)"


def to_cell(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would take for a formula. `from_cell` undoes it."""
    return "'" + text if _FORMULA_START.match(text) else text


def from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA_START.match(cell) else cell


def to_editable_cell(text: str) -> str:
    """For a sheet that is opened, saved and read back: what looks like a number is guarded too."""
    return "'" + text if _NUMBER_LIKE.fullmatch(text) else to_cell(text)


def from_editable_cell(cell: str) -> str:
    return cell.removeprefix("'") if _NUMBER_LIKE.fullmatch(cell) else from_cell(cell)


def csv_writer(
    file: BinaryIO, header: Sequence[str], guard: Callable[[str], str] = to_cell
) -> Callable[[Iterable[object]], object]:
    """Write the header, and return a function that writes a row."""
    # Without the byte-order mark, Excel takes the file for a Windows encoding.
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file))
    writer.writerow(header)
    return lambda row: writer.writerow(guard(cell) if isinstance(cell, str) else cell for cell in row)


def csv_bytes(header: Sequence[str], rows: Iterable[Iterable[object]], guard: Callable[[str], str] = to_cell) -> bytes:
    file = io.BytesIO()
    write_row = csv_writer(file, header, guard)
    for row in rows:
        write_row(row)
    return file.getvalue()
