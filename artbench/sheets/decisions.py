"""The sheet of decisions that the review page downloads: a reviewer's label for each photograph."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.progress import say
from artbench.images.finding import has_image_suffix
from artbench.sheets.label_sources import SOURCE_COLUMN, SUGGESTION_COLUMNS, require_known_sources, stated_source
from artbench.sheets.reading import read_rows
from artbench.sheets.spelling import spelling_key, tidy
from artbench.sheets.writing import csv_bytes, from_editable_cell, to_editable_cell

COLUMNS = ("id", "file", "label", "suggested")
BETWEEN_FILES = "; "


class Decision(NamedTuple):
    id: str
    """The object number, or else the file. A spreadsheet may have dropped its zeros, so go by `file`."""
    file: str
    label: str
    suggested: str
    """Empty if the sheet does not say."""


def read_decisions(path: Path) -> list[Decision]:
    """One for each photograph. Rows with no label, or with a model's, are no decisions."""
    rows = read_rows(path, ("file", "label"), ("id", "suggested", SOURCE_COLUMN, *SUGGESTION_COLUMNS))
    require_known_sources(path, rows)
    decided = [row for row in rows if tidy(row.cells["label"]) and stated_source(row) != "model"]
    if not decided:
        raise ArtbenchError(
            f"{path} holds no label that a reviewer gave.",
            f"Download the decisions from the review page, or write reviewer as the {SOURCE_COLUMN} of each row that "
            "you have checked.",
        )
    if len(decided) < len(rows):
        say(f"Passed over {len(rows) - len(decided):,} rows of {path.name} that have no label, or only a model's.")
    if nameless := [row.number for row in decided if not tidy(row.cells["file"])]:
        raise ArtbenchError(f"These rows of {path} name no file: {some_of(nameless)}.", "Fill it in, or delete them.")
    decisions: dict[str, Decision] = {}
    for row in decided:
        number, cell, label, suggested = (from_editable_cell(row.cells[name].strip()) for name in COLUMNS)
        for file in listed_files(cell):
            first = decisions.setdefault(file, Decision(tidy(number) or file, file, tidy(label), tidy(suggested)))
            if spelling_key(first.label) != spelling_key(label):
                raise ArtbenchError(
                    f"Row {row.number} of {path} labels {file} as {label!r}, and an earlier row as {first.label!r}.",
                    "Delete the row that is wrong.",
                )
    return list(decisions.values())


def listed_files(cell: str) -> list[str]:
    """`predict` joins an object's photographs in one cell. A name may hold the sign too, but not after an extension."""
    files: list[str] = []
    for part in cell.split(BETWEEN_FILES):
        if files and not has_image_suffix(files[-1]):
            files[-1] += BETWEEN_FILES + part
        else:
            files.append(part)
    return files


def decisions_csv(decisions: Iterable[Decision]) -> bytes:
    return csv_bytes([*COLUMNS, SOURCE_COLUMN], ([*each, "reviewer"] for each in decisions), to_editable_cell)
