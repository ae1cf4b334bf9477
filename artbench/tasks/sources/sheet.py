"""A folder of images and a sheet that labels them. A sample's id is its path within the folder."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.progress import say
from artbench.images.finding import find_images
from artbench.images.sets import ImageFiles
from artbench.sheets.label_sources import SOURCE_COLUMN, SUGGESTION_COLUMNS, LabelSource, stated_source
from artbench.sheets.matching import match_names
from artbench.sheets.reading import read_rows
from artbench.sheets.spelling import spelling_key, tidy, usual_spellings
from artbench.sheets.writing import from_cell, from_editable_cell
from artbench.tasks.definition import SheetSource
from artbench.tasks.samples import Listing, Sample, Task

LEFT_OUT_COLUMN = "left_out_term"
OTHER_CLASS: str = SheetSource.model_fields["other_class"].default


class LabelRow(NamedTuple):
    """A row of a task's sheet."""

    file: str
    label: str
    group: str
    split: str
    label_source: LabelSource
    left_out_term: str
    """What the catalogue says, where `import` pooled that term or left the label empty."""
    row: int | None

    @property
    def is_sample(self) -> bool:
        return bool(self.label) and self.label_source != "model"

    def without_term(self, label: str = "") -> "LabelRow":
        return self._replace(label=label, left_out_term=self.left_out_term or self.label)


@dataclass(frozen=True, kw_only=True)
class SheetRecord:
    """What a task knows beside its samples. A model's labels are in none of it."""

    other_class: str | None
    """The class that stands for many terms, and so is never a finished label."""
    left_out: list[Sample] = field(default_factory=list)
    """Photographs of objects whose term is no class, each with that term as its label. Some may be damaged."""
    files: dict[str, Path] = field(default_factory=dict)
    """By the id of each sample, those of `left_out` included."""
    root: Path = field(default_factory=Path)
    """The folder of the images."""
    object_numbers: dict[str, str] = field(default_factory=dict)
    """By the id of each sample that has one, as the catalogue spells it."""
    sheet: Path | None = None
    label_column: str | None = None


def list_samples(task: Task) -> Listing:
    source = task.source(SheetSource)
    root, files, rows = _read(task)
    if unlabelled := [row.row for row in rows if not row.label and not row.left_out_term]:
        say(f"Passed over the rows of {source.sheet} that have no label: {some_of(unlabelled)}.")
    rows = [row for row in rows if row.label]
    if suggested := sum(row.label_source == "model" for row in rows):
        say(f"Left out {suggested:,} rows of {source.sheet} whose labels a model gave and nobody has reviewed.")
    found, faults = _matched([row for row in rows if row.label_source != "model"], files)
    if faults:
        raise ArtbenchError(
            f"Some rows of {source.sheet} do not name exactly one image in {root}: {some_of(faults)}.",
            "Correct or delete those rows, or give the images' folder with --data.",
        )
    labels = usual_spellings(row.label for row in found)
    samples = [sample(row.file, labels[row.label], row.group, row.split) for row in found]
    return Listing(list(dict.fromkeys(samples)), lambda: ImageFiles(root, files))


def sheet_record(task: Task, classes: Collection[str]) -> SheetRecord:
    """For any task, with the `classes` that it came to. One that has no sheet can only have an `other_class`.

    Terms are left out by `import`, or by the task file's `selection`.
    """
    source, rename = task.definition.source, task.definition.selection.rename
    other = source.other_class if isinstance(source, SheetSource) else OTHER_CLASS
    other_class = next((name for name in classes if spelling_key(name) == spelling_key(rename.get(other, other))), None)
    if not isinstance(source, SheetSource):
        return SheetRecord(other_class=other_class)
    root, files, rows = _read(task, quiet=True)  # listing the samples has said what is passed over
    rows, _ = _matched([row for row in rows if (row.label or row.left_out_term) and row.label_source != "model"], files)
    labels = usual_spellings(row.label for row in rows)
    used = {row.file for row in rows if rename.get(labels[row.label], labels[row.label]) in classes}
    left_out = {row.file: sample(row.file, row.label or row.left_out_term, row.group, row.split) for row in rows}
    return SheetRecord(
        other_class=other_class,
        left_out=[each for file, each in left_out.items() if file not in used],
        files=files,
        root=root,
        label_column=source.label_column,
        object_numbers={row.file: tidy(row.group) for row in rows if tidy(row.group)},
        sheet=task.folder / _path(source.sheet),
    )


def read_label_rows(sheet: Path) -> list[LabelRow]:
    optional = ("group", "split", SOURCE_COLUMN, LEFT_OUT_COLUMN, *SUGGESTION_COLUMNS)
    return [
        LabelRow(
            file=from_cell(row.cells["file"]),
            label=tidy(from_editable_cell(row.cells["label"])),
            group=from_editable_cell(row.cells["group"]),
            split=row.cells["split"],
            label_source=stated_source(row) or "catalogue",
            left_out_term=tidy(from_editable_cell(row.cells[LEFT_OUT_COLUMN])),
            row=row.number,
        )
        for row in read_rows(sheet, ("file", "label"), optional)
    ]


def _read(task: Task, quiet: bool = False) -> tuple[Path, dict[str, Path], list[LabelRow]]:
    source = task.source(SheetSource)
    root = Path(task.data).expanduser() if task.data else task.folder / _path(source.images)
    return root, find_images(root, quiet=quiet), read_label_rows(task.folder / _path(source.sheet))


def _matched(rows: Sequence[LabelRow], files: Collection[str]) -> tuple[list[LabelRow], list[str]]:
    """The rows that name one image, each with that image's own path; and what is wrong with the others."""
    found, faults = [], []
    for row, match in zip(rows, match_names([row.file for row in rows], files), strict=True):
        if len(match.files) == 1:
            found.append(row._replace(file=match.files[0]))
        else:
            faults.append(f"row {row.row} ({row.file!r} fits {some_of(match.files) or 'no file'})")
    return found, faults


def sample(file: str, label: str, group: str, split: str) -> Sample:
    """The way in which a group is spelled has no bearing on the folds."""
    return Sample(file, label, spelling_key(group) or file, spelling_key(split))


def _path(written: str) -> Path:
    """A task file written on Windows works anywhere."""
    return Path(os.path.expanduser(written.replace("\\", "/")))  # noqa: PTH111 (Path would turn ./~a into ~a)
