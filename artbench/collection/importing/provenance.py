"""Who gave each label, where the catalogue does not say: from `predict`'s sheets and earlier imports."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from artbench.base.errors import ArtbenchError
from artbench.collection.importing.photographs import Photograph, folders_holding
from artbench.sheets.decisions import listed_files
from artbench.sheets.label_sources import SOURCE_COLUMN, SUGGESTION_COLUMNS, LabelSource, stated_source
from artbench.sheets.matching import match_names
from artbench.sheets.reading import Row, has_columns, read_rows
from artbench.sheets.spelling import spelling_key, tidy
from artbench.sheets.writing import from_editable_cell
from artbench.tasks.sources.sheet import read_label_rows

SHEET_SUFFIXES = (".csv", ".xlsx", ".xls", ".ods")

Value = TypeVar("Value")


class KnownLabels:
    """Labels that a model suggested, and labels that a person had given before that."""

    def __init__(self, files: Collection[str]) -> None:
        self._files = files
        # By (file or object number, spelling key). The first two hold the sheet that says so.
        self._named: dict[tuple[str, str], Path] = {}
        self._found: dict[tuple[str, str], Path] = {}
        self._earlier: dict[tuple[str, str], LabelSource] = {}

    def add_named(self, sheet: Path) -> None:
        """A sheet of suggestions that the user says was loaded."""
        self._named |= dict.fromkeys(self._suggestions(sheet), sheet)

    def search(self, folders: Iterable[Path], catalogue: Path, own_labels: Path) -> None:
        """For `predict`'s sheets and earlier imports. Other people's sheets that cannot be read are no fault."""
        nearby = (path for folder in folders for path in folder.glob("*") if path.suffix.lower() in SHEET_SUFFIXES)
        paths = {path.resolve(): path for path in nearby}
        paths.pop(catalogue.resolve(), None)
        # The task's own labels come last, since a person may have marked some there as reviewed.
        for path in sorted(paths.values(), key=lambda path: (path.name == own_labels.name, path)):
            if path.name.endswith(".labels.csv") and not has_columns(path, SUGGESTION_COLUMNS):
                with suppress(ArtbenchError, OSError):
                    self._add_import(path, is_own=path.name == own_labels.name)
            elif has_columns(path, ["file", *SUGGESTION_COLUMNS]):
                self._found |= dict.fromkeys(self._suggestions(path), path)

    def _add_import(self, labels: Path, is_own: bool) -> None:
        for row in read_label_rows(labels):
            key = row.file, spelling_key(row.left_out_term or row.label)
            if row.label_source == "model":
                self._found.setdefault(key, labels)
            if self._earlier.get(key) != "model" or (is_own and row.label_source == "reviewer"):
                self._earlier[key] = row.label_source

    def _suggestions(self, sheet: Path) -> list[tuple[str, str]]:
        rows = read_rows(sheet, ("file", "label"), ("id", SOURCE_COLUMN, *SUGGESTION_COLUMNS))
        rows = [row for row in rows if tidy(row.cells["label"]) and stated_source(row) in (None, "model")]
        names = [(name, row) for row in rows for name in listed_files(_text(row, "file")) if tidy(name)]
        matches = match_names([name for name, _ in names], self._files)
        folders = folders_holding({name for name, _ in names}, self._files)
        subjects = [
            (file, row)
            for (name, row), match in zip(names, matches, strict=True)
            for file in (*match.files, *(folder + name for folder in folders[name]))
        ]
        subjects += [(spelling_key(_text(row, "id")), row) for row in rows if tidy(row.cells["id"])]
        return [(subject, spelling_key(_text(row, "label"))) for subject, row in subjects]

    def source_of(self, photograph: Photograph, term: str) -> tuple[LabelSource, Path | None]:
        """Also the sheet that shows a label to be a model's. `term` is what the photograph's cell came to."""
        if photograph.label_source in ("model", "reviewer"):
            return photograph.label_source, None
        labels = spelling_key(from_editable_cell(photograph.cell)), spelling_key(term)
        keys = [(subject, label) for subject in (photograph.file, spelling_key(photograph.group)) for label in labels]
        earlier = _first(self._earlier, keys)
        if earlier == "reviewer":
            return earlier, None
        if sheet := _first(self._named, keys):
            return "model", sheet
        # A model that agrees with a label given before it does not make that label its own.
        if "catalogue" in (photograph.label_source, earlier):
            return "catalogue", None
        sheet = _first(self._found, keys)
        return "model" if sheet else "catalogue", sheet


def _first(known: dict[tuple[str, str], Value], keys: Sequence[tuple[str, str]]) -> Value | None:
    return next((known[key] for key in keys if key in known), None)


def _text(row: Row, column: str) -> str:
    return from_editable_cell(row.cells[column].strip())
