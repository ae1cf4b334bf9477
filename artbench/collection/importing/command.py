"""`artbench import`: a folder of photographs and a catalogue export become a task."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.files import Locations, PathLike, listed
from artbench.collection.importing.classes import usable_entries
from artbench.collection.importing.omissions import REASONS, Account, Omission, Reason
from artbench.collection.importing.photographs import Photograph
from artbench.collection.importing.provenance import KnownLabels
from artbench.collection.importing.reviews import from_top_folder, placed, with_decisions
from artbench.collection.importing.rows import labelled_files, photographs_of
from artbench.collection.importing.task_files import TaskFiles
from artbench.collection.importing.terms import TermOptions, class_notes, term_notes
from artbench.images.finding import find_images
from artbench.images.sets import ImageFiles
from artbench.sheets.catalogue import CatalogueRow, fitting_files, read_catalogue
from artbench.sheets.decisions import Decision, read_decisions
from artbench.sheets.label_sources import LabelSource
from artbench.sheets.workbooks import Number
from artbench.tasks.sources.sheet import LabelRow


@dataclass(frozen=True, kw_only=True)
class Imported:
    task: Path
    labels: Path
    report: Path | None
    """Lists `omissions` for a spreadsheet. None if there are none."""
    decisions: Path | None
    """Every reviewer's decision so far, which each later import applies again. None if there are none."""
    rows: int
    samples: int
    groups: int
    classes: dict[str, int]
    label_sources: dict[LabelSource, int]
    """How many images have their label from each. A model's are not among the samples."""
    left_out: dict[Reason, int]
    notes: list[str]
    omissions: list[Omission]


def import_collection(
    images: PathLike,
    sheet: PathLike,
    *,
    label_column: str,
    out: PathLike,
    file_column: str | None = None,
    id_column: str | None = None,
    group_column: str | None = None,
    split_column: str | None = None,
    source_column: str | None = None,
    several_values: str = "skip",
    separator: str | None = None,
    level: int | None = None,
    level_separator: str | None = None,
    skip_terms: str | Sequence[str] | None = None,
    rare_classes: str = "skip",
    reviewed: Locations | None = None,
    suggestions: Locations | None = None,
    find_suggestions: bool = True,
    worksheet: str | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> Imported:
    """Write the task file `out`, and beside it the labels and a report of all that was left out."""
    folder, sheet = _expanded(images), _expanded(sheet)
    reviews, suggested = ([_expanded(path) for path in listed(paths)] for paths in (reviewed, suggestions))
    task_files, account = TaskFiles(_expanded(out), folder, label_column), Account()
    options = TermOptions(
        several_values=several_values,
        separator=separator,
        level=level,
        level_separator=level_separator,
        skip_terms=[skip_terms] if isinstance(skip_terms, str) else skip_terms or (),
    )
    if rare_classes not in ("skip", "pool"):
        raise ArtbenchError(f"--rare-classes cannot be {rare_classes!r}.", "Give skip or pool.")
    if id_column and group_column not in (None, id_column):
        raise ArtbenchError("--id-column and --group-column both say what one object is.", "Give one of them.")
    id_column, files = id_column or group_column, find_images(folder)
    catalogue = read_catalogue(
        sheet,
        files,
        file_column=file_column,
        id_column=id_column,
        label_column=label_column,
        source_column=source_column,
        required=[split_column] if split_column else [],
        optional=["split"],
        worksheet=worksheet,
        encoding=encoding,
    )
    split_column = split_column or "split"
    photographs = photographs_of(catalogue, split_column, account)
    labelled = {each.file for each in photographs if each.cell and each.label_source != "model"}
    new = [decision for path in reviews for decision in from_top_folder(read_decisions(path), files, labelled)]
    decisions = placed([*task_files.earlier_decisions(), *new], files)
    photographs = _decided(photographs, decisions, files, task_files, account)
    _omit_unnamed(files, catalogue, photographs, account)
    known = KnownLabels(files)
    for path in suggested:
        known.add_named(path)
    if find_suggestions:
        known.search([sheet.parent, task_files.task.parent, folder, Path()], sheet, task_files.labels)
    entries = labelled_files(photographs, options, known, account)
    account.notes += _column_notes(catalogue, entries, label_column, id_column)
    account.notes += term_notes([entry.label for entry in entries if entry.is_sample], options)
    entries, usable = usable_entries(entries, ImageFiles(folder, files), rare_classes, split_column, account)
    classes = dict(Counter(sorted(each.label for each in usable)).most_common())
    account.notes += class_notes(classes)
    if backup := task_files.write(entries, decisions if reviews else [], [sheet, *reviews, *suggested], overwrite):
        account.notes.append(f"The labels that were replaced may have been edited, so they are kept as {backup}.")
    omissions = sorted(account.omissions, key=lambda each: (list(REASONS).index(each.reason), each.row or 0))
    return Imported(
        task=task_files.task,
        labels=task_files.labels,
        report=task_files.write_report(omissions) if omissions else None,
        decisions=task_files.decisions if decisions else None,
        rows=len(catalogue),
        samples=len(usable),
        groups=len({each.group for each in usable}),
        classes=classes,
        label_sources=dict(Counter(sorted(entry.label_source for entry in entries if entry.label))),
        left_out=dict(Counter(omission.reason for omission in omissions)),
        notes=account.notes,
        omissions=omissions,
    )


def _expanded(path: PathLike) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser fails on a folder that is called ~photos)


def _decided(
    photographs: Sequence[Photograph],
    decisions: Sequence[Decision],
    files: Collection[str],
    task_files: TaskFiles,
    account: Account,
) -> list[Photograph]:
    for decision in decisions:
        if decision.file not in files:
            account.omit("decision_without_image", None, decision.file, "it is kept for a later import")
    decided, overruled = with_decisions(photographs, [each for each in decisions if each.file in files])
    if overruled:
        account.notes.append(
            f"A reviewer's decision was used where the catalogue has another label: {some_of(overruled, 3)}. "
            f"Where the catalogue is right, delete the row from {task_files.decisions}."
        )
    return decided


def _omit_unnamed(
    files: Collection[str], catalogue: Sequence[CatalogueRow], photographs: Sequence[Photograph], account: Account
) -> None:
    named = fitting_files(row.named for row in catalogue) | {each.file for each in photographs}
    account.omissions += [Omission("not_in_sheet", None, file) for file in files if file not in named]


def _column_notes(
    catalogue: Sequence[CatalogueRow], entries: Sequence[LabelRow], label_column: str, id_column: str | None
) -> list[str]:
    notes = []
    if id_column and (ungrouped := sorted(e.row for e in entries if e.is_sample and e.row and not e.group)):
        notes.append(
            f"A row with no {id_column!r} counts as an object of its own: "
            f"{some_of([f'row {number}' for number in dict.fromkeys(ungrouped)])}. "
            "If some show the same object as another row, fill it in, or the model will seem better than it is."
        )
    for column in filter(None, [label_column, id_column]):
        if any(isinstance(cell := each.row.cells[column], Number) and "." in cell for each in catalogue):
            notes.append(
                f"The spreadsheet holds some of {column!r} as numbers, so values such as 1976.1 and 1976.10 "
                "count as one. To part them, format the column as Text and retype them."
            )
    return notes
