"""The cells of .xlsx, .xls and .ods workbooks, as text."""

import datetime
import io
import zipfile
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path

import python_calamine as calamine

from artbench.base.errors import ArtbenchError, some_of
from artbench.sheets.gaps import Compacted, without_gaps

MAX_UNPACKED_BYTES = 2_000_000_000
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
ENCRYPTED_XLSX = "EncryptedPackage".encode("utf-16-le")  # the name of the stream that holds it
SAVE_AGAIN = 'Open it in your spreadsheet program and save it as .xlsx or as "CSV UTF-8".'

Line = tuple[int, list[str]]


class Number(str):
    """A cell that the spreadsheet holds as a number, so any zeros typed at either end are gone."""


class Date(str):
    """A cell that the spreadsheet holds as a date, whatever was typed."""


def too_large(path: Path, limit: str) -> ArtbenchError:
    return ArtbenchError(f"{path} is over the limit of {limit}.", "Export only the rows and columns that you need.")


def worksheets(path: Path, content: bytes, wanted: str | None) -> Iterator[tuple[str, Iterator[Line]]]:
    """The name and the rows that hold anything of each visible worksheet, or of the wanted one."""
    try:
        compacted = Compacted(content)
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise too_large(path, f"{MAX_UNPACKED_BYTES:,} bytes unpacked")
                compacted = without_gaps(archive) or compacted
        book = _opened(path, compacted.content)
        for name in _names(path, book, wanted):
            rows = compacted.rows(book.sheet_names.index(name))
            yield name, _lines(book, name, rows, compacted.columns)
    except calamine.PasswordError as error:
        raise ArtbenchError(f"{path} is protected by a password.", "Save a copy without one.") from error
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ArtbenchError(f"{path} cannot be read as a workbook: {error}.", SAVE_AGAIN) from error


def _opened(path: Path, content: bytes) -> calamine.CalamineWorkbook:
    try:
        return calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
    except calamine.CalamineError as error:
        if ENCRYPTED_XLSX in content:
            raise calamine.PasswordError from error
        # Only with an extension to go by does calamine say what is wrong, such as that there is a password.
        return calamine.CalamineWorkbook.from_path(path)


def _names(path: Path, book: calamine.CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
    if named := [sheet.name for sheet in sheets if sheet.name.strip().casefold() == wanted.strip().casefold()]:
        return named
    known = some_of([repr(sheet.name) for sheet in sheets], 30)
    raise ArtbenchError(f"{path} has no worksheet named {wanted!r}.", f"Choose from {known}.")


def _lines(book: calamine.CalamineWorkbook, name: str, rows: Sequence[int], columns: Sequence[int]) -> Iterator[Line]:
    """`rows` and `columns` say where those of the compacted worksheet stood at first."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:  # .ods
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    grid = sheet.to_python(skip_empty_area=False)
    # A cell merged over several rows holds for each of them.
    for (top, left), (bottom, _) in merged:
        if (first := _place(rows, top)) is not None and (column := _place(columns, left)) is not None:
            for row in grid[first + 1 : bisect_right(rows, bottom)]:
                row[column : column + 1] = grid[first][column : column + 1]
    return (
        (rows[place] + 1, list(map(_as_text, values)))
        for place, values in enumerate(grid)
        if values.count("") < len(values)
    )


def _place(kept: Sequence[int], position: int) -> int | None:
    place = bisect_left(kept, position)
    return place if place < len(kept) and kept[place] == position else None


def _as_text(value: object) -> str:
    match value:
        case str():
            return value
        case bool():
            return str(value).upper()
        case int() | float():
            return Number(f"{value:.15g}")  # as many digits as a spreadsheet keeps
        case datetime.date():
            return Date(value)
        case _:
            return str(value)
