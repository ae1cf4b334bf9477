"""`artbench task show`."""

from dataclasses import dataclass
from typing import Literal

from artbench.base.files import PathLike
from artbench.protocol.folds import FOLDS, Split
from artbench.protocol.recipes import PRETRAINED_SIZE
from artbench.tasks.definition import official_task
from artbench.tasks.loading import list_task, listed_table, load_task
from artbench.tasks.lookup import TaskLike, open_task
from artbench.tasks.samples import Task
from artbench.tasks.sources import download_bytes
from artbench.tasks.table import Table

Basis = Literal["pins", "labels", "images"]


@dataclass(frozen=True, kw_only=True)
class FoldSizes:
    fold: int
    train: int
    validation: int
    test: int


@dataclass(frozen=True, kw_only=True)
class TaskOverview:
    name: str
    reference: str
    description: str
    samples: int
    classes: dict[str, int]
    display_names: dict[str, str]
    counted_from: Basis
    """`labels` does not know which images are damaged or identical. For a task with pins, that changes nothing."""
    fixed_rows: bool
    left_out: dict[str, str]
    split: Split
    groups: int | None
    folds: list[FoldSizes]
    """Empty until the labels are at hand."""
    table_digest: str | None
    official_as: str | None
    """The built-in task that has these rows."""
    licence: str
    citation: str
    caveats: tuple[str, ...]
    download_bytes: int
    """Still to be downloaded."""


def show_task(task: TaskLike, *, data: PathLike | None = None) -> TaskOverview:
    """A task's classes, counts, folds, terms and download size. Downloads no images."""
    opened = open_task(task, data)
    definition, pins = opened.definition, opened.definition.pins
    basis, table, left_out = _look_at(opened)
    known = table or pins
    assert known
    classes, digest = (known.class_counts, known.digest) if isinstance(known, Table) else (known.classes, known.table)
    builtin = official_task(definition.split, digest or "", classes)
    return TaskOverview(
        name=definition.name,
        reference=opened.reference,
        description=definition.description,
        samples=sum(classes.values()),
        classes=dict(classes),
        display_names=dict(definition.display_names),
        counted_from=basis,
        fixed_rows=pins is not None,
        left_out=left_out,
        split=definition.split,
        groups=len(set(table.groups.tolist())) if table else None,
        folds=[_sizes(table, fold) for fold in FOLDS] if table else [],
        table_digest=digest,
        official_as=builtin.name if builtin and not definition.synthetic else None,
        licence=definition.licence,
        citation=definition.citation,
        caveats=definition.caveats,
        download_bytes=download_bytes(opened),
    )


def _look_at(task: Task) -> tuple[Basis, Table | None, dict[str, str]]:
    pins = task.definition.pins
    if pins and not task.data and download_bytes(task):
        return "pins", None, {}
    listing = list_task(task)
    if pins or download_bytes(task):
        return "labels", listed_table(task, listing), {}
    # Only decoding shows which images a run leaves out. The run then finds these pixels in the cache.
    loaded = load_task(task, [PRETRAINED_SIZE], listing)
    return "images", loaded.table, loaded.left_out


def _sizes(table: Table, fold: int) -> FoldSizes:
    train, validation, test = map(len, table.fold(fold))
    return FoldSizes(fold=fold, train=train, validation=validation, test=test)
