"""The one reader of users' sheets: delimited text, .xlsx, .xls and .ods, as people save them. Every cell is text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import charset_normalizer

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.progress import say
from artbench.sheets.spelling import spelling_key
from artbench.sheets.workbooks import SAVE_AGAIN, WORKBOOK_SIGNATURES, Line, too_large, worksheets

if TYPE_CHECKING:
    import _csv

MAX_FILE_BYTES = 500_000_000
MAX_ROWS = 1_000_000
MAX_CELL_CHARACTERS = 10_000_000
HEADER_WITHIN_ROWS = 100
GLANCED_TEXT_BYTES, GLANCED_WORKBOOK_BYTES = 20_000, 20_000_000
DELIMITERS = ",;\t|"
# Single-byte code pages cannot be told apart reliably, so only the commonest is tried unasked.
USUAL_ENCODINGS = ["utf_16", "cp1252"]
FORMULA_ERRORS = frozenset({"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"})


class Row(NamedTuple):
    number: int
    """As a spreadsheet program shows it."""
    cells: dict[str, str]
    """By the names that were asked for. A missing cell is empty."""


class Width(NamedTuple):
    cells: int
    filled: int
    """Without the empty cells at the end."""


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
        raise too_large(path, f"{MAX_FILE_BYTES:,} bytes")
    content = path.read_bytes()
    if content.startswith(WORKBOOK_SIGNATURES):
        lines = _worksheet_lines(path, content, required, worksheet)
    else:
        lines = _text_lines(path, _decoded(path, content, encoding), required)
    header = next(cells for _, cells in lines if _is_header(cells, required))
    places = {name: _place(path, header, name) for name in (*required, *optional)}
    last_required = max((places[name] or 0 for name in required), default=0)
    rows, widths = [], {}
    for number, cells in lines:
        if not any(map(str.strip, cells)) or cells == header:  # a report repeats its header on every page
            continue
        if len(cells) > last_required:  # a note or a total under the table is shorter
            widths[number] = Width(len(cells), _filled(cells))
        found = {name: "" if place is None or place >= len(cells) else cells[place] for name, place in places.items()}
        rows.append(Row(number, {name: "" if cell.strip() in FORMULA_ERRORS else cell for name, cell in found.items()}))
        if len(rows) > MAX_ROWS:
            raise too_large(path, f"{MAX_ROWS:,} rows")
    if not rows:
        raise ArtbenchError(f"{path} has a header but no rows under it.", "Export the records too.")
    if not content.startswith(WORKBOOK_SIGNATURES):
        _require_unshifted(path, header, widths)
    return rows


def has_columns(path: Path, names: Sequence[str]) -> bool:
    """A quick look at a file that may hold anything: at the start of a text, or at a workbook of modest size."""
    with suppress(ArtbenchError, OSError):
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(GLANCED_TEXT_BYTES)
        if not start.startswith(WORKBOOK_SIGNATURES):
            # Column names in ASCII read alike in every encoding, once the zeros of UTF-16 are gone.
            return bool(_text_lines(path, start.decode("ascii", "ignore").replace("\0", ""), names))
        if path.stat().st_size <= GLANCED_WORKBOOK_BYTES:
            sheets = worksheets(path, path.read_bytes(), None)
            return any(_has_header(islice(lines, HEADER_WITHIN_ROWS), names) for _, lines in sheets)
    return False


def _filled(cells: Sequence[str]) -> int:
    """How many cells there are without the empty ones at the end."""
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1].strip()), 0)


def _require_unshifted(path: Path, header: Sequence[str], widths: Mapping[int, Width]) -> None:
    """A separator within a value adds a cell, which is empty if the last column is.

    Some programs end every row, or the header, in a separator. So the other rows show how many cells are right.
    """
    counts = Counter(width.cells for width in widths.values())
    usual = max(counts, key=lambda cells: (counts[cells], -cells), default=0)
    allowed = max(_filled(header), min(usual, len(header)), min(counts, default=0))
    shifted = [number for number, width in widths.items() if width.cells > allowed or width.filled > len(header)]
    if shifted:
        rows = f"Row {shifted[0]} of {path} has" if len(shifted) == 1 else f"Rows {some_of(shifted)} of {path} have"
        raise ArtbenchError(
            f"{rows} more cells than the header has columns, so the values may have shifted.",
            'Put "quotation marks" around any value that holds the separator, delete any separator too many at the '
            "end of the row, or export the sheet as .xlsx.",
        )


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
            f"{SAVE_AGAIN} Or, for a catalogue, name its encoding, such as --encoding cp1251.",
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
    tops, fitting = [], {}
    for name, lines in worksheets(path, content, worksheet):
        tops.append(list(islice(lines, HEADER_WITHIN_ROWS)))
        if _has_header(tops[-1], required):
            fitting[name] = chain(tops[-1], lines)
    if not fitting:
        raise _no_header(path, tops, required)
    if len(fitting) > 1:
        raise ArtbenchError(
            f"Several worksheets of {path} have these columns: {some_of(list(map(repr, fitting)))}.",
            "Put all the rows on one worksheet or, for a catalogue, name the right one with --worksheet.",
        )
    return next(iter(fitting.values()))
