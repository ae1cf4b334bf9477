"""Who gave a row its label: the catalogue, a reviewer or a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from artbench.base.errors import ArtbenchError, some_of
from artbench.sheets.reading import Row
from artbench.sheets.spelling import spelling_key, tidy
from artbench.sheets.writing import from_editable_cell

LabelSource = Literal["catalogue", "reviewer", "model"]

SOURCE_COLUMN = "label_source"
SUGGESTION_COLUMNS = ("label", "confidence", "needs_review")
"""Those by which a sheet from `predict` is known, whichever release wrote it."""
SPELLINGS: dict[str, LabelSource] = {
    "catalogue": "catalogue",
    "catalog": "catalogue",
    "reviewer": "reviewer",
    "model": "model",
}


def stated_source(row: Row, label_column: str = "label", source_column: str = SOURCE_COLUMN) -> LabelSource | None:
    """None if the row does not say. It must have been read with the source's column and `SUGGESTION_COLUMNS`."""
    if source := SPELLINGS.get(spelling_key(row.cells[source_column])):
        return source
    label, suggested = (spelling_key(from_editable_cell(row.cells[name])) for name in (label_column, "label"))
    is_suggestion = tidy(row.cells["confidence"]) and tidy(row.cells["needs_review"]) and suggested in ("", label)
    return "model" if is_suggestion else None


def require_known_sources(path: Path, rows: Sequence[Row], column: str = SOURCE_COLUMN) -> None:
    """Any other word might stand for a model."""
    unknown = [row for row in rows if spelling_key(row.cells[column]) not in ("", *SPELLINGS)]
    if unknown:
        cells = some_of([f"{tidy(row.cells[column])[:40]!r} in row {row.number}" for row in unknown], 3)
        raise ArtbenchError(
            f"The column {column!r} of {path} says who gave each label, but holds {cells}.",
            "Write catalogue, reviewer or model there, or leave it empty. If it means something else, rename it.",
        )
