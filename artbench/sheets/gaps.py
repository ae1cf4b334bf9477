"""Taking the empty rows and columns out of a workbook.

calamine makes room for every cell between the first and the last, so one stray cell far away would take gigabytes.
"""

import io
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from xlsxwriter.utility import xl_cell_to_rowcol, xl_col_to_name

EVERY = range(2**32)
# A gap of fewer cells costs less to read than to take out.
SMALL_GAP = 1_000_000
SMALL_RUN_OF_ROWS = 100
MAX_ODS_ROWS = 2**20  # calamine reads no further

XLSX_WORKSHEET = re.compile(r"xl/worksheets/[^/]+\.xml", re.IGNORECASE)
# A cell with content. One that only has a format is closed at once, and calamine passes over it.
XLSX_CELL = re.compile(rb'(<(?:\w+:)?c)(?=[ >])(?:( [^>]*?)?? r="([A-Z]{1,3})([0-9]{1,7})")?(?=[^>]*(?<!/)>)')
ODS_CONTENT = "content.xml"
ODS_TABLE_OR_ROW = re.compile(rb"<table:table[ >]|<table:table-row\b([^>]*?)(?:/>|>(.*?)</table:table-row>)", re.DOTALL)
ODS_REPEATS = re.compile(rb'number-rows-repeated="([0-9]+)"')


class Compacted(NamedTuple):
    content: bytes
    rows: Callable[[int], Sequence[int]] = lambda worksheet: EVERY
    """For the worksheet in that place, where each of its rows stood at first, counted from 0."""
    columns: Sequence[int] = EVERY


def without_gaps(archive: zipfile.ZipFile) -> Compacted | None:
    """None if there is nothing to gain."""
    return _ods(archive) if ODS_CONTENT in archive.namelist() else _xlsx(archive)


def _xlsx(archive: zipfile.ZipFile) -> Compacted | None:
    names = list(filter(XLSX_WORKSHEET.fullmatch, archive.namelist()))
    letters, numbers = set(), set()
    for name in names:
        for cell in XLSX_CELL.finditer(archive.read(name)):
            letters.add(cell[3])
            numbers.add(cell[4])
    if not letters or None in letters:  # a cell need not say where it is
        return None
    positions = {each: xl_cell_to_rowcol(f"{each.decode()}1")[1] for each in letters}
    rows, columns = sorted({int(each) - 1 for each in numbers}), sorted(positions.values())
    if (rows[-1] + 1) * (columns[-1] + 1) < 2 * len(rows) * len(columns) + SMALL_GAP:
        return None
    new_letters = {each: xl_col_to_name(columns.index(position)).encode() for each, position in positions.items()}
    new_numbers = {row + 1: number for number, row in enumerate(rows, 1)}

    def moved(cell: re.Match[bytes]) -> bytes:
        return b'%b%b r="%b%d"' % (cell[1], cell[2] or b"", new_letters[cell[3]], new_numbers[int(cell[4])])

    changed = {name: XLSX_CELL.sub(moved, archive.read(name)) for name in names}
    return Compacted(_repacked(archive, changed), lambda worksheet: rows, columns)


def _ods(archive: zipfile.ZipFile) -> Compacted | None:
    """Here a run of empty rows is one row with a count. Gaps between columns stay."""
    tables: list[list[int]] = []
    position = 0

    def shortened(element: re.Match[bytes]) -> bytes:
        nonlocal position
        if element[1] is None or not tables:
            tables.append([])
            position = 0
            return element[0]
        repeats = ODS_REPEATS.search(element[1])
        start, position = position, position + (int(repeats[1]) if repeats else 1)
        if position - start > SMALL_RUN_OF_ROWS and b"office:value-type" not in (element[2] or b""):
            return b""
        tables[-1].extend(range(start, min(position, MAX_ODS_ROWS)))
        return element[0]

    content = archive.read(ODS_CONTENT)
    compacted = ODS_TABLE_OR_ROW.sub(shortened, content)
    if len(compacted) == len(content):
        return None
    return Compacted(_repacked(archive, {ODS_CONTENT: compacted}), tables.__getitem__)


def _repacked(archive: zipfile.ZipFile, changed: Mapping[str, bytes]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as copy:
        for name in archive.namelist():
            copy.writestr(name, changed[name] if name in changed else archive.read(name))
    return file.getvalue()
