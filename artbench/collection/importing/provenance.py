"""Who gave each label, where the catalogue does not say: from `predict`'s sheets, decisions and earlier imports."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from artbench.base.errors import ArtbenchError
from artbench.images.finding import has_image_suffix
from artbench.sheets.catalogue import BETWEEN_NAMES
from artbench.sheets.decisions import Decision
from artbench.sheets.label_sources import SOURCE_COLUMN, SUGGESTION_COLUMNS, LabelSource, stated_source
from artbench.sheets.matching import match_names
from artbench.sheets.reading import Row, has_columns, read_rows
from artbench.sheets.spelling import spelling_key, tidy
from artbench.sheets.writing import from_editable_cell
from artbench.tasks.sources.sheet import read_label_rows

SHEET_SUFFIXES = (".csv", ".xlsx", ".xls", ".ods")

Value = TypeVar("Value")


class Photograph(NamedTuple):
    """A photograph with what one row says about it."""

    file: str
    cell: str
    group: str
    split: str
    label_source: LabelSource | None
    row: int | None
    name: str
    """As the row names it."""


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
        paths = {path.resolve(): path for folder in folders if folder.is_dir() for path in folder.iterdir()}
        paths.pop(catalogue.resolve(), None)
        # The task's own labels come last, since a person may have marked some there as reviewed.
        for path in sorted(paths.values(), key=lambda path: (path.name == own_labels.name, path)):
            if path.name.endswith(".labels.csv") and not has_columns(path, SUGGESTION_COLUMNS):
                with suppress(ArtbenchError, OSError):
                    self._add_import(path, is_own=path.name == own_labels.name)
            elif path.suffix.lower() in SHEET_SUFFIXES and has_columns(path, ["file", *SUGGESTION_COLUMNS]):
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
        names = [(name, row) for row in rows for name in BETWEEN_NAMES.split(_text(row, "file")) if tidy(name)]
        matches = match_names([name for name, _ in names], self._files)
        subjects = [(file, row) for (_, row), match in zip(names, matches, strict=True) for file in match.files]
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


def placed(decisions: Sequence[Decision], files: Collection[str]) -> list[Decision]:
    """Each under its photograph's path in the folder, if that is found. Of two on one photograph, the later."""
    matches = match_names([decision.file for decision in decisions], files)
    renamed = [
        decision._replace(file=match.files[0]) if len(match.files) == 1 else decision
        for decision, match in zip(decisions, matches, strict=True)
    ]
    return list({decision.file: decision for decision in renamed}.values())


def with_decisions(
    photographs: Sequence[Photograph], decisions: Iterable[Decision]
) -> tuple[list[Photograph], list[str]]:
    """A decision replaces the catalogue's label, and holds for the object's photographs that have no person's label."""
    on_file = {decision.file: decision for decision in decisions}
    on_object = {each.group: on_file[each.file] for each in photographs if each.group and each.file in on_file}
    decided, overruled = [], []
    for each in photographs:
        decision = on_file.get(each.file) or on_object.get(each.group)
        if decision is None:
            decided.append(each)
            continue
        agreeing = "", spelling_key(decision.label), spelling_key(decision.suggested)
        differs = each.label_source != "model" and spelling_key(each.cell) not in agreeing
        if differs and each.file not in on_file:
            decided.append(each)
            continue
        decided.append(each._replace(cell=decision.label, label_source="reviewer"))
        if differs:
            overruled.append(f"{each.file} ({decision.label!r}, not {tidy(each.cell)!r})")
    catalogued = {each.file for each in photographs}
    decided += [
        Photograph(
            file, decision.label, "" if has_image_suffix(decision.id) else decision.id, "", "reviewer", None, file
        )
        for file, decision in on_file.items()
        if file not in catalogued
    ]
    return decided, overruled
