"""The one reader of users' sheets: delimited text, .xlsx, .xls and .ods, as people save them. Every cell is text."""

import csv
import datetime
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import charset_normalizer
import python_calamine as calamine

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.progress import say
from artbench.sheets.spelling import spelling_key

if TYPE_CHECKING:
    import _csv

MAX_FILE_BYTES = 500_000_000
MAX_UNPACKED_BYTES = 2_000_000_000
MAX_ROWS = 1_000_000
MAX_CELL_CHARACTERS = 10_000_000
HEADER_WITHIN_ROWS = 100
DELIMITERS = ",;\t|"
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Single-byte code pages cannot be told apart reliably, so only the commonest is tried unasked.
USUAL_ENCODINGS = ["utf_16", "cp1252"]
FORMULA_ERRORS = frozenset({"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"})
SAVE_AGAIN = 'Open it in your spreadsheet program and save it as .xlsx or as "CSV UTF-8".'

Line = tuple[int, list[str]]


class Number(str):
    """A cell that the spreadsheet holds as a number, so any zeros typed at either end are gone."""


class Date(str):
    """A cell that the spreadsheet holds as a date, whatever was typed."""


class Row(NamedTuple):
    number: int
    """As a spreadsheet program shows it."""
    cells: dict[str, str]
    """By the names that were asked for. A missing cell is empty."""


def read_rows(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    worksheet: str | None = None,
    encoding: str | None = None,
) -> list[Row]:
    """The rows under the header, which is the first row that names every required column. Empty rows are dropped."""
    if not path.is_file():
        raise ArtbenchError(f"There is no file {path}.", "Check the path of the sheet.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise _too_large(path, f"{MAX_FILE_BYTES:,} bytes")
    content = path.read_bytes()
    if content.startswith(WORKBOOK_SIGNATURES):
        lines = _worksheet_lines(path, content, required, worksheet)
    else:
        lines = _text_lines(path, _decoded(path, content, encoding), required)
    header = next(cells for _, cells in lines if _is_header(cells, required))
    places = {name: _place(path, header, name) for name in (*required, *optional)}
    rows = []
    for number, cells in lines:
        if not any(map(str.strip, cells)) or cells == header:  # a report repeats its header on every page
            continue
        if any(map(str.strip, cells[len(header) :])):
            raise ArtbenchError(
                f"Row {number} of {path} has more cells than the header has columns, so its values may have shifted.",
                'Put "quotation marks" around any value that holds the separator, or export the sheet as .xlsx.',
            )
        found = {name: "" if place is None or place >= len(cells) else cells[place] for name, place in places.items()}
        rows.append(Row(number, {name: "" if cell.strip() in FORMULA_ERRORS else cell for name, cell in found.items()}))
        if len(rows) > MAX_ROWS:
            raise _too_large(path, f"{MAX_ROWS:,} rows")
    if not rows:
        raise ArtbenchError(f"{path} has a header but no rows under it.", "Export the records too.")
    return rows


def _column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", spelling_key(name))


def _is_header(cells: Sequence[str], required: Sequence[str]) -> bool:
    return set(map(_column_key, required)) <= set(map(_column_key, cells))


def _has_header(top: Iterable[Line], required: Sequence[str]) -> bool:
    return any(_is_header(cells, required) for _, cells in top)


def _place(path: Path, header: Sequence[str], name: str) -> int | None:
    alike = [place for place, cell in enumerate(header) if _column_key(cell) == _column_key(name)]
    places = [place for place in alike if header[place].strip() == name] or alike
    if len(places) > 1:
        raise ArtbenchError(
            f"{path} has {len(places)} columns named {name!r}.", "Rename all but the one that you mean."
        )
    return places[0] if places else None


def _no_header(path: Path, tops: Iterable[list[Line]], required: Sequence[str]) -> ArtbenchError:
    wanted = set(map(_column_key, required))
    rows = [[cell.strip() for cell in cells if cell.strip()] for top in tops for _, cells in top]
    likeliest = max(rows, key=lambda names: (len(wanted & set(map(_column_key, names))), len(names)), default=[])
    if not likeliest:
        return ArtbenchError(f"{path} is empty.", "Export the catalogue again.")
    missing = [repr(name) for name in required if not _is_header(likeliest, [name])]
    return ArtbenchError(
        f"{path} has no column named {' or '.join(missing)}. "
        f"Its columns seem to be {some_of([repr(name[:60]) for name in likeliest], 30)}.",
        f"Check the names. They must stand together in one of the first {HEADER_WITHIN_ROWS} rows.",
    )


def _too_large(path: Path, limit: str) -> ArtbenchError:
    return ArtbenchError(f"{path} is over the limit of {limit}.", "Export only the rows and columns that you need.")


def _decoded(path: Path, content: bytes, encoding: str | None) -> str:
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise ArtbenchError(f"{path} cannot be read as {encoding}: {error}.", SAVE_AGAIN) from error
    with suppress(UnicodeDecodeError):  # asked to choose, the library takes some UTF-8 with a "€" for cp1252
        return content.decode("utf-8-sig")
    match = charset_normalizer.from_bytes(content, cp_isolation=USUAL_ENCODINGS).best()
    if match is None:
        raise ArtbenchError(
            f"{path} is no workbook, and does not look like text in a Unicode or Western encoding.",
            f"{SAVE_AGAIN} Or name its encoding in `artbench import`, such as --encoding cp1251.",
        )
    text = str(match)
    if match.encoding == "cp1252" and (accented := re.search(r"\w{0,20}[^\x00-\x7f]\w{0,20}", text)):
        say(f"Read {path.name} as Western European text. Does {accented[0]!r} look wrong? {SAVE_AGAIN}")
    return text


def _text_lines(path: Path, text: str, required: Sequence[str]) -> Iterator[Line]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    lines = io.StringIO(text, newline="").readlines()
    try:
        tops = {
            delimiter: list(islice(enumerate(_reader(lines, delimiter)), HEADER_WITHIN_ROWS))
            for delimiter in DELIMITERS
        }
    except csv.Error as error:
        raise ArtbenchError(f"{path} cannot be read as a table: {error}.", SAVE_AGAIN) from error
    for delimiter, top in tops.items():
        if _has_header(top, required):
            return _records(path, lines, delimiter)
    raise _no_header(path, tops.values(), required)


def _reader(lines: Sequence[str], delimiter: str, strict: bool = False) -> "_csv.Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _records(path: Path, lines: Sequence[str], delimiter: str) -> Iterator[Line]:
    reader, start = _reader(lines, delimiter), 0
    try:
        for number, cells in enumerate(reader, 1):
            # A stray quotation mark within a line is harmless. One that is never closed swallows the rows below.
            if reader.line_num > start + 1:
                list(_reader([line.rstrip() for line in lines[start : reader.line_num]], delimiter, strict=True))
            start = reader.line_num
            yield number, cells
    except csv.Error as error:
        raise ArtbenchError(
            f"Line {start + 1} of {path} opens a quotation mark that is not closed at the end of its cell.",
            "Close or remove it, or export the sheet as .xlsx.",
        ) from error


def _worksheet_lines(path: Path, content: bytes, required: Sequence[str], worksheet: str | None) -> Iterator[Line]:
    try:
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise _too_large(path, f"{MAX_UNPACKED_BYTES:,} bytes unpacked")
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {name: _grid(book, name) for name in _worksheet_names(path, book, worksheet)}
    except calamine.PasswordError as error:
        raise ArtbenchError(f"{path} is protected by a password.", "Save a copy without one.") from error
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ArtbenchError(f"{path} cannot be read as a workbook: {error}.", SAVE_AGAIN) from error
    tops = {name: list(islice(_as_lines(grid), HEADER_WITHIN_ROWS)) for name, grid in sheets.items()}
    fitting = [name for name, top in tops.items() if _has_header(top, required)]
    if not fitting:
        raise _no_header(path, tops.values(), required)
    if len(fitting) > 1:
        raise ArtbenchError(
            f"Several worksheets of {path} have these columns: {some_of(list(map(repr, fitting)))}.",
            "Name the right one with --worksheet in `artbench import`, or put all the rows on one worksheet.",
        )
    return _as_lines(sheets[fitting[0]])


def _worksheet_names(path: Path, book: calamine.CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
    if named := [sheet.name for sheet in sheets if sheet.name.strip().casefold() == wanted.strip().casefold()]:
        return named
    known = some_of([repr(sheet.name) for sheet in sheets], 30)
    raise ArtbenchError(f"{path} has no worksheet named {wanted!r}.", f"Choose from {known}.")


def _grid(book: calamine.CalamineWorkbook, name: str) -> Sequence[Sequence[object]]:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:  # .ods
        return book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
    grid = sheet.to_python(skip_empty_area=False)
    # A cell merged over several rows holds for each of them.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges:
        for row in grid[top + 1 : bottom + 1]:
            row[column : column + 1] = grid[top][column : column + 1]
    return grid


def _as_lines(grid: Sequence[Sequence[object]]) -> Iterator[Line]:
    return ((number, list(map(_as_text, values))) for number, values in enumerate(grid, 1))


def _as_text(value: object) -> str:
    match value:
        case bool():
            return str(value).upper()
        case int() | float():
            return Number(f"{value:.15g}")  # as many digits as a spreadsheet keeps
        case datetime.date():
            return Date(value)
        case _:
            return str(value)
