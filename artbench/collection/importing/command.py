"""`artbench import`: a folder of photographs and a catalogue export become a task."""

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.files import Locations, PathLike, listed
from artbench.collection.importing.photographs import Photograph
from artbench.collection.importing.provenance import KnownLabels
from artbench.collection.importing.reviews import from_top_folder, placed, with_decisions
from artbench.collection.importing.rows import (
    REASONS,
    Account,
    Omission,
    Reason,
    labelled_files,
    photographs_of,
)
from artbench.collection.importing.task_files import TaskFiles
from artbench.collection.importing.terms import TermOptions, class_notes, term_notes
from artbench.images.finding import find_images
from artbench.images.sets import ImageFiles
from artbench.protocol.recipes import PRETRAINED_SIZE
from artbench.sheets.catalogue import CatalogueRow, read_catalogue
from artbench.sheets.decisions import Decision, read_decisions
from artbench.sheets.label_sources import LabelSource
from artbench.sheets.spelling import spelling_key
from artbench.sheets.workbooks import Number
from artbench.tasks.given_splits import POOL, has_test_split
from artbench.tasks.grouping import group_identical, picture_names, too_rare
from artbench.tasks.loading import examine_images
from artbench.tasks.samples import Sample
from artbench.tasks.sources.sheet import OTHER_CLASS, LabelRow, sample
from artbench.tasks.table import MIN_GROUPS_PER_CLASS, require_enough
from artbench.tasks.views import suggested_views, views_warning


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
    entries, usable = _usable(entries, ImageFiles(folder, files), rare_classes, split_column, account)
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
    named = {file for row in catalogue for _, match in row.named for file in match.files}
    named |= {each.file for each in photographs}
    account.omissions += [Omission("not_in_sheet", None, file) for file in files if file not in named]


def _column_notes(
    catalogue: Sequence[CatalogueRow], entries: Sequence[LabelRow], label_column: str, id_column: str | None
) -> list[str]:
    notes = []
    if id_column and (ungrouped := sorted(e.row for e in entries if e.is_sample and e.row and not e.group)):
        notes.append(
            f"These rows have no {id_column!r}, so each counts as an object of its own: {some_of(ungrouped)}. "
            "If some show the same object as another row, fill it in, or the model will seem better than it is."
        )
    for column in filter(None, [label_column, id_column]):
        if any(isinstance(cell := each.row.cells[column], Number) and "." in cell for each in catalogue):
            notes.append(
                f"The spreadsheet holds some of {column!r} as numbers, so values such as 1976.1 and 1976.10 "
                "count as one. To part them, format the column as Text and retype them."
            )
    return notes


def _usable(
    entries: list[LabelRow], images: ImageFiles, rare_classes: str, split_column: str, account: Account
) -> tuple[list[LabelRow], list[Sample]]:
    """The entries once rare terms are pooled or left out, and the samples that a run will have."""
    # Decoding now shows what is damaged, and leaves the pixels ready for the next command.
    digests, damaged = examine_images(images, [each.id for each in _samples(entries)], [PRETRAINED_SIZE])
    sound = picture_names(images, {file: digest for file, digest in digests.items() if file not in damaged})
    account.omissions += [
        Omission("damaged", e.row, e.file, damaged[e.file].reason) for e in entries if e.file in damaged
    ]
    if rare_classes == "pool":
        entries = _pooled(entries, sound, account.notes)
    rare = too_rare(_samples(entries), sound)
    given = has_test_split({each.split for each in _samples(entries)})
    if given:  # a published test split stays whole
        account.notes.append(f"Runs are scored on the test split in the column {split_column!r}. {POOL}.")
    else:
        for e in entries:
            if e.label in rare and e.file in sound:
                detail = f"{e.label} has {rare[e.label]} of the {MIN_GROUPS_PER_CLASS} it needs"
                account.omit("rare_class", e.row, e.file, detail)
        entries = [e.without_term() if e.is_sample and e.label in rare else e for e in entries]
    usable = group_identical([each for each in _samples(entries) if each.id in sound], sound)
    _require_runnable([each for each in usable if each.label not in rare], account)
    if by := suggested_views(_samples(entries)):
        account.notes.append(views_warning(by, given))
    return entries, usable


def _samples(entries: Sequence[LabelRow]) -> list[Sample]:
    return [sample(entry.file, entry.label, entry.group, entry.split) for entry in entries if entry.is_sample]


def _pooled(entries: list[LabelRow], sound: Mapping[str, str], notes: list[str]) -> list[LabelRow]:
    samples = _samples(entries)
    rare = too_rare(samples, sound)
    pool = next((each.label for each in samples if spelling_key(each.label) == spelling_key(OTHER_CLASS)), OTHER_CLASS)
    if rare:
        notes.append(f"These rare classes were pooled as {pool!r}: {some_of(list(map(repr, rare)))}.")
    return [entry.without_term(pool) if entry.is_sample and entry.label in rare else entry for entry in entries]


def _require_runnable(samples: Sequence[Sample], account: Account) -> None:
    try:
        require_enough(samples)
    except ArtbenchError as error:
        counts = Counter(omission.reason for omission in account.omissions)
        examples = {omission.reason: omission for omission in reversed(account.omissions)}
        lines = [f"{REASONS[reason]}: {n:,}, such as {examples[reason].example}" for reason, n in counts.items()]
        raise ArtbenchError(
            f"Too little is left to make a task. {error.cause}",
            "Check the folder and the columns that you named. A task needs two or more classes, each with at least "
            f"{MIN_GROUPS_PER_CLASS} different objects.",
            [*lines, *account.notes],
        ) from error
