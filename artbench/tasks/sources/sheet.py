"""A folder of images and a sheet that labels them. A sample's id is its path within the folder."""

import os
from pathlib import Path

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.progress import say
from artbench.images.finding import find_images
from artbench.images.sets import ImageFiles
from artbench.sheets.matching import match_names
from artbench.sheets.reading import read_rows
from artbench.sheets.spelling import spelling_key, tidy, usual_spellings
from artbench.sheets.writing import from_cell, from_editable_cell
from artbench.tasks.definition import SheetSource
from artbench.tasks.samples import Listing, Sample, Task


def list_samples(task: Task) -> Listing:
    source = task.source(SheetSource)
    root = Path(task.data).expanduser() if task.data else task.folder / _path(source.images)
    files = find_images(root)
    rows = read_rows(task.folder / _path(source.sheet), ("file", "label"), ("group",))
    if unlabelled := [row.number for row in rows if not tidy(row.cells["label"])]:
        say(f"Passed over the rows of {source.sheet} that have no label: {some_of(unlabelled)}.")
    rows = [row for row in rows if tidy(row.cells["label"])]
    labels = usual_spellings(from_editable_cell(row.cells["label"]) for row in rows)
    samples, faults = [], []
    for row, match in zip(rows, match_names([from_cell(row.cells["file"]) for row in rows], files), strict=True):
        if len(match.files) == 1:
            samples.append(
                sample(
                    match.files[0],
                    labels[from_editable_cell(row.cells["label"])],
                    from_editable_cell(row.cells["group"]),
                )
            )
        else:
            faults.append(f"row {row.number} ({row.cells['file']!r} fits {some_of(match.files) or 'no file'})")
    if faults:
        raise ArtbenchError(
            f"Some rows of {source.sheet} do not name exactly one image in {root}: {some_of(faults)}.",
            "Correct or delete those rows, or give the images' folder with --data.",
        )
    return Listing(list(dict.fromkeys(samples)), lambda: ImageFiles(root, files))


def sample(file: str, label: str, group: str) -> Sample:
    """The way in which a group is spelled has no bearing on the folds."""
    return Sample(file, label, spelling_key(group) or file)


def _path(written: str) -> Path:
    """A task file written on Windows works anywhere."""
    return Path(os.path.expanduser(written.replace("\\", "/")))  # noqa: PTH111 (Path would turn ./~a into ~a)
