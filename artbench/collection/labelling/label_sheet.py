"""Writing suggestions as CSV or XLSX, a row at a time. The sheet appears whole or not at all."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from artbench.base.errors import ArtbenchError
from artbench.base.files import atomic_file
from artbench.sheets.label_sources import SOURCE_COLUMN, LabelSource
from artbench.sheets.writing import csv_writer

Cell = str | float | bool | None
WriteRow = Callable[[Sequence[Cell]], object]

RANKS = 3
COLUMNS = (
    *("file", "label", "confidence", "label_2", "confidence_2", "label_3", "confidence_3"),
    *("needs_review", "error", "reason", "in_sample", SOURCE_COLUMN),
)
OBJECT_COLUMNS = ("id", *COLUMNS)
XLSX_MAX_IMAGES = 1_048_575


class Guess(NamedTuple):
    label: str
    confidence: float


class Suggestion(NamedTuple):
    file: str
    guesses: Sequence[Guess] = ()
    """The likeliest first; none for an image that cannot be read."""
    reason: str | None = None
    """Why it needs review, if it does."""
    error: str | None = None
    in_sample: bool = False
    decision: str | None = None
    """A reviewer's label, which takes the place of the guesses."""

    def cells(self) -> list[Cell]:
        guesses: list[Cell] = [cell for label, confidence in self.guesses for cell in (label, round(confidence, 4))]
        source: LabelSource | None = "model" if guesses else None
        if self.decision:
            guesses, source = [self.decision], "reviewer"
        guesses += [None] * (2 * RANKS - len(guesses))
        return [self.file, *guesses, bool(self.reason), self.error, self.reason, self.in_sample, source]


def check_sheet(path: Path, images: int) -> None:
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".xlsx"):
        raise ArtbenchError(f"{path} is not the name of a sheet.", "Give --out a name that ends in .xlsx or .csv.")
    if suffix == ".xlsx" and images > XLSX_MAX_IMAGES:
        raise ArtbenchError(f"Excel has no room for {images:,} rows.", "Write a .csv, or split the images.")


def sheet_writer(path: Path, images: int, columns: Sequence[str] = COLUMNS) -> AbstractContextManager[WriteRow]:
    return _csv(path, columns) if path.suffix.lower() == ".csv" else _xlsx(path, images, columns)


@contextmanager
def _csv(path: Path, columns: Sequence[str]) -> Iterator[WriteRow]:
    with atomic_file(path) as file:
        write_row = csv_writer(file, columns)
        yield lambda cells: write_row(str(cell).lower() if isinstance(cell, bool) else cell for cell in cells)


@contextmanager
def _xlsx(path: Path, images: int, columns: Sequence[str]) -> Iterator[WriteRow]:
    import xlsxwriter

    with atomic_file(path) as file, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        book = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": scratch})
        sheet, text = book.add_worksheet("Labels"), book.add_format({"num_format": "@"})
        for column, name in enumerate(columns):
            # The text format also keeps what a person types in as it is.
            numeric = name.startswith(("confidence", "needs", "in_sample"))
            sheet.set_column(column, column, 16 if numeric else 36, None if numeric else text)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, images, len(columns) - 1)
        sheet.write_row(0, 0, columns, book.add_format({"bold": True}))
        rows = iter(range(1, images + 1))

        def write_row(cells: Sequence[Cell]) -> None:
            row = next(rows)
            for column, cell in enumerate(cells):
                if not isinstance(cell, str):
                    sheet.write(row, column, cell)
                elif cell.startswith("<r>"):  # XlsxWriter would take this for its own markup
                    sheet.write_rich_string(row, column, *cell.partition("r"))
                else:
                    sheet.write_string(row, column, cell)

        yield write_row
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
