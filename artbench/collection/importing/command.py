"""`artbench import`: a folder of photographs and a catalogue export become a task."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import tomli_w

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.files import PathLike, require_replaceable, write_atomically
from artbench.base.text import printable
from artbench.collection.importing.cells import LIST_SIGNS
from artbench.collection.importing.rows import REASONS, Columns, LabelledFile, Omission, Reason, match_rows
from artbench.images.finding import find_images
from artbench.images.sets import ImageFiles
from artbench.protocol.recipes import PRETRAINED_SIZE
from artbench.sheets.reading import read_rows
from artbench.sheets.spelling import spelling_key
from artbench.sheets.workbooks import Number
from artbench.sheets.writing import csv_bytes, to_editable_cell
from artbench.tasks.definition import SheetSource, TaskDefinition
from artbench.tasks.given_splits import POOL, has_test_split
from artbench.tasks.grouping import group_identical, picture_names, too_rare
from artbench.tasks.loading import examine_images
from artbench.tasks.samples import Sample
from artbench.tasks.sources.sheet import sample
from artbench.tasks.table import MIN_GROUPS_PER_CLASS, require_enough
from artbench.tasks.views import suggested_views, views_warning

POOLED_LABEL = "Other"


@dataclass(frozen=True, kw_only=True)
class Imported:
    task: Path
    labels: Path
    report: Path | None
    """Lists `omissions` for a spreadsheet. None if there are none."""
    rows: int
    samples: int
    groups: int
    classes: dict[str, int]
    left_out: dict[Reason, int]
    notes: list[str]
    omissions: list[Omission]


def import_collection(
    images: PathLike,
    sheet: PathLike,
    *,
    file_column: str,
    label_column: str,
    out: PathLike,
    group_column: str | None = None,
    split_column: str | None = None,
    several_values: str = "skip",
    separator: str | None = None,
    rare_classes: str = "skip",
    worksheet: str | None = None,
    encoding: str | None = None,
) -> Imported:
    """Write the task file `out`, and beside it the labels and a report of all that was left out."""
    # Path.expanduser fails on a folder that is called ~photos.
    folder, sheet, out = (Path(os.path.expanduser(path)) for path in (images, sheet, out))  # noqa: PTH111
    _check_options(out, several_values, rare_classes)
    way_to_folder = _relative(folder, out.parent)
    columns = Columns(file_column, label_column, group_column, split_column or "split")
    required = [name for name in (file_column, label_column, group_column, split_column) if name is not None]
    rows = read_rows(sheet, required, [columns.split], worksheet=worksheet, encoding=encoding)
    files = find_images(folder)
    entries, omissions, notes = match_rows(rows, columns, files, several_values, separator)
    # Decoding now shows what is damaged, and leaves the pixels ready for the next command.
    photographs = ImageFiles(folder, files)
    digests, damaged = examine_images(photographs, [entry.file for entry in entries], [PRETRAINED_SIZE])
    sound = picture_names(photographs, {file: digest for file, digest in digests.items() if file not in damaged})
    omissions += [Omission("damaged", e.row, e.file, damaged[e.file].reason) for e in entries if e.file in damaged]
    if rare_classes == "pool":
        entries = _pooled(entries, sound, notes)
    rare = too_rare(_samples(entries), sound)
    given = has_test_split({each.split for each in _samples(entries)})
    # A published test split stays whole.
    dropped = {} if given else rare
    omissions += [
        Omission("rare_class", e.row, e.file, f"{e.label} has {rare[e.label]} of the {MIN_GROUPS_PER_CLASS} it needs")
        for e in entries
        if e.label in dropped and e.file in sound
    ]
    omissions.sort(key=lambda omission: (list(REASONS).index(omission.reason), omission.row or 0))
    entries = [entry for entry in entries if entry.label not in dropped]
    usable = group_identical([each for each in _samples(entries) if each.id in sound], sound)
    _require_runnable([each for each in usable if each.label not in rare], omissions)
    if given:
        notes.append(f"Runs are scored on the test split in the column {columns.split!r}. {POOL}.")
    if by := suggested_views(_samples(entries)):
        notes.append(views_warning(by, given))
    classes = dict(Counter(sorted(each.label for each in usable)).most_common())
    if several_values != "keep" and not separator and (listlike := list(filter(LIST_SIGNS.search, classes))):
        notes.append(
            f"Kept as single labels, since no part of them occurs alone: {some_of(list(map(repr, listlike)), 3)}. "
            "If they are lists, give their sign as --separator."
        )
    for column in filter(None, [label_column, group_column]):
        if any(isinstance(cell := row.cells[column], Number) and "." in cell for row in rows):
            notes.append(
                f"The spreadsheet holds some of {column!r} as numbers, so values such as 1976.1 and 1976.10 "
                "count as one. To part them, format the column as Text and retype them."
            )
    return Imported(
        task=out,
        labels=_write_task(out, way_to_folder, sheet, entries),
        report=_write_report(out, omissions) if omissions else None,
        rows=len(rows),
        samples=len(usable),
        groups=len({each.group for each in usable}),
        classes=classes,
        left_out=dict(Counter(omission.reason for omission in omissions)),
        notes=notes,
        omissions=omissions,
    )


def _check_options(out: Path, several_values: str, rare_classes: str) -> None:
    if out.suffix.lower() != ".toml":
        raise ArtbenchError(f"A task file's name ends in .toml, and {out} does not.", "Try --out collection.toml.")
    if several_values not in ("skip", "first", "keep"):
        raise ArtbenchError(f"--several-values cannot be {several_values!r}.", "Give skip, first or keep.")
    if rare_classes not in ("skip", "pool"):
        raise ArtbenchError(f"--rare-classes cannot be {rare_classes!r}.", "Give skip or pool.")


def _samples(entries: Sequence[LabelledFile]) -> list[Sample]:
    return [sample(entry.file, entry.label, entry.group, entry.split) for entry in entries]


def _pooled(entries: list[LabelledFile], sound: Mapping[str, str], notes: list[str]) -> list[LabelledFile]:
    rare = too_rare(_samples(entries), sound)
    own_spelling = (entry.label for entry in entries if spelling_key(entry.label) == spelling_key(POOLED_LABEL))
    pool = next(own_spelling, POOLED_LABEL)
    if rare:
        notes.append(f"These rare classes were pooled as {pool!r}: {some_of(list(map(repr, rare)))}.")
    return [entry._replace(label=pool) if entry.label in rare else entry for entry in entries]


def _require_runnable(samples: Sequence[Sample], omissions: Sequence[Omission]) -> None:
    try:
        require_enough(samples)
    except ArtbenchError as error:
        counts = Counter(omission.reason for omission in omissions)
        examples = {omission.reason: omission for omission in reversed(omissions)}
        lines = [f"{REASONS[reason]}: {n:,}, such as {examples[reason].example}" for reason, n in counts.items()]
        raise ArtbenchError(
            f"Too little is left to make a task. {error.cause}",
            "Check the folder and the columns that you named. A task needs two or more classes, each with at least "
            f"{MIN_GROUPS_PER_CLASS} different objects.",
            lines,
        ) from error


def _write_task(out: Path, images: str, sheet: Path, entries: Sequence[LabelledFile]) -> Path:
    labels = out.with_suffix(".labels.csv")
    source = SheetSource(images=images, sheet=_as_written(labels.name))
    definition = TaskDefinition(name=out.stem, source=source).model_dump(include={"format_version", "name", "source"})
    header = ["file", "label", "group", *(["split"] if any(entry.split for entry in entries) else [])]
    contents = {
        labels: csv_bytes(header, (entry[: len(header)] for entry in entries), to_editable_cell),
        out: tomli_w.dumps(definition).encode(),
    }
    require_replaceable([path for path in contents if _holds_something_else(path, contents[path])], inputs=[sheet])
    for path, content in contents.items():
        if not path.exists():
            write_atomically(path, content)
    return labels


def _write_report(out: Path, omissions: Sequence[Omission]) -> Path:
    content = csv_bytes(
        ["reason", "row", "name", "detail"],
        ([REASONS[each.reason], str(each.row or ""), each.name, each.detail] for each in omissions),
        to_editable_cell,
    )
    # An earlier report may carry the user's notes, so a different one takes the next free name.
    paths = (out.with_suffix(f".left-out{f'-{number}' if number > 1 else ''}.csv") for number in count(1))
    path = next(path for path in paths if not _holds_something_else(path, content))
    if not path.exists():
        write_atomically(path, content)
    return path


def _holds_something_else(path: Path, content: bytes) -> bool:
    return os.path.lexists(path) and not (path.is_file() and path.read_bytes() == content)


def _relative(folder: Path, start: Path) -> str:
    """The way from `start` to `folder`: as the user named it if that leads there, so that links stay links."""
    if folder.absolute().anchor != start.absolute().anchor:  # another Windows drive
        return _as_written(folder.absolute().as_posix())
    path = os.path.relpath(folder, start)
    if (start.resolve() / path).resolve() != folder.resolve():
        path = os.path.relpath(folder.resolve(), start.resolve())
    return _as_written(Path(path).as_posix())


def _as_written(path: str) -> str:
    """A task file is UTF-8, and reads a backslash as a slash and a leading tilde as a home folder."""
    if re.search(r"[\\\ud800-\udfff]", path):
        raise ArtbenchError(
            f"A task file cannot name {printable(path)}, which has a backslash or a letter in an old encoding.",
            "Rename it without that.",
        )
    return f"./{path}" if path.startswith("~") else path
