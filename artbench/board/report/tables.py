"""Which tables a report has, and what each of their cells holds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from artbench.base.digests import digest_of
from artbench.base.text import slug
from artbench.board.report.seeds import STANDING
from artbench.board.site import grids
from artbench.board.site.figures import mean_recall
from artbench.board.site.grids import Cell, Column, Grid, Placed
from artbench.board.site.rows import ResultRow, per_class_text, share_text, size_text
from artbench.board.site.tables import TaskBoard, grouped, table_of

METRICS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro F1",
    "top3": "top-3 accuracy",
    "top5": "top-5 accuracy",
}


class Value(NamedTuple):
    mean: float
    sd: float | None = None
    seeds: int = 1
    best: bool = False
    tied: bool | None = None
    """With the best of its column. None where that is not tested."""


@dataclass(frozen=True, kw_only=True)
class ReportTable:
    name: str
    title: str
    notes: str
    corner: str
    columns: list[str]
    lines: list[tuple[str, list[Value | None]]]
    leads: bool = True
    """Whether `report.md` shows it, and does not just link to it."""


def report_tables(boards: Sequence[TaskBoard]) -> Iterator[ReportTable]:
    kinds = grids.tables_by_kind(boards, STANDING)
    yield from _regime_tables([each for tables in kinds for each in tables])
    for tables in kinds:
        grid = grids.across_tasks(grids.largest(tables))
        for metric in METRICS:
            yield replace(_table(grid, f"{grid.name}-{metric.replace('_', '-')}", [metric]), leads=metric == "accuracy")
        both = _table(grid, f"{grid.name}-both", ["accuracy", "balanced_accuracy"], show_mean=False)
        yield replace(both, leads=False)
        yield from _size_tables(tables)
        yield from _optimizer_tables(tables)
        yield from (_class_table(each[0]) for each in grouped(tables, _task_name).values())


def _task_name(placed: Placed) -> str:
    return "-".join(filter(None, [placed.board.file_name, placed.track.copy]))


def _regime_tables(tables: Sequence[Placed]) -> Iterator[ReportTable]:
    by_task = grouped(tables, lambda each: each.board.file_name)
    if len(by_task) > 1 and (grid := grids.across_regimes(tables)):
        yield _table(grid, "regimes")
    for task, members in by_task.items():
        if grid := grids.across_regimes(members):
            yield replace(_table(grid, f"regimes-{task}"), leads=len(by_task) == 1)


def _size_tables(tables: Sequence[Placed]) -> Iterator[ReportTable]:
    """The models that have small fractions: on each task, and as the mean of the tasks that have every fraction."""
    track, fractions = tables[0].track, sorted({each.table.fraction for each in tables})
    if len(fractions) < 2:
        return
    studied = {row.setup for each in tables if each.table.fraction < fractions[-1] for row in each.table.rows}
    tables = [
        each._replace(table=table_of(rows))
        for each in tables
        if (rows := [row for row in each.table.rows if row.setup in studied])
    ]
    title, by_task = f"{track.title}, by the share of the training images", grouped(tables[::-1], _task_name)
    complete = [members for members in by_task.values() if len(members) == len(fractions) and not members[0].track.copy]
    if complete[1:]:
        columns = [
            grids.mean_column(share_text(fraction), [members[n].column("") for members in complete])
            for n, fraction in enumerate(fractions)
        ]
        tasks = ", ".join(sorted(members[0].task for members in complete))
        grid = Grid(name="", title=f"{title}, as the mean of {tasks}", columns=columns)
        yield _table(grid, f"{track.kind}-sizes")
    for task, members in sorted(by_task.items()):
        if members[0].table.fraction < fractions[-1]:
            columns = [
                each.column(f"{share_text(each.table.fraction)} ({per_class_text(each.table.rows[0])} per class)")
                for each in members
            ]
            grid = Grid(name="", title=f"{title}, on {members[0].task}", columns=columns)
            yield _table(grid, f"{track.kind}-sizes-{task}")


def _optimizer_tables(tables: Sequence[Placed]) -> Iterator[ReportTable]:
    """Optimizers by tasks, for each model and fraction that has several. Ties are among these rows alone."""
    parts = [
        each._replace(table=table_of(rows))
        for each in tables
        for rows in grouped(each.table.rows, lambda row: row.model).values()
        if len({row.optimizer for row in rows}) > 1
    ]
    for members in grouped(parts, lambda each: (each.table.rows[0].model, each.table.fraction)).values():
        grid, first = grids.across_tasks(members), members[0].table.rows[0]
        model = first.model if first.model == slug(first.model) else f"{slug(first.model)}-{digest_of(first.model)[:6]}"
        name = f"{grid.name}-optimizers-{model}" + ("" if first.fraction == 1 else f"-{100 * first.fraction:.12g}")
        table = _table(replace(grid, title=f"{grid.title}, {first.model} with each optimizer"), name, label=_optimizer)
        yield replace(table, corner="Optimizer")


def _optimizer(row: ResultRow) -> str:
    others = [part for part in row.label.removeprefix(row.model).split(" · ") if part and part != row.optimizer]
    return " · ".join([row.optimizer or "", *others])


def _class_table(placed: Placed) -> ReportTable:
    rows = placed.table.rows
    recalls = list(map(mean_recall, rows))
    return ReportTable(
        name=f"{placed.track.kind}-classes-{_task_name(placed)}",
        title=f"{placed.track.title}, on {placed.task}: accuracy by class (%)",
        notes=f"{size_text(rows[0])}." + (" Means over seeds." if any(row.runs[1:] for row in rows) else ""),
        corner="Class",
        columns=[row.label for row in rows],
        lines=[
            (
                placed.board.class_name(label),
                [Value(recall[label], seeds=len(row.runs)) for row, recall in zip(rows, recalls, strict=True)],
            )
            for label in sorted(recalls[0], key=placed.board.class_name)
        ],
        leads=False,
    )


def _label(row: ResultRow) -> str:
    return row.label + (f" ({row.unusual_image_size} px)" if row.unusual_image_size else "")


def _table(
    grid: Grid,
    name: str,
    metrics: Sequence[str] = ("accuracy",),
    label: Callable[[ResultRow], str] = _label,
    *,
    show_mean: bool = True,
) -> ReportTable:
    """The lines go by the mean even where it is not shown, so that all of a regime's tables have one order."""
    cells = [cell for column in grid.columns for cell in column.cells.values()]
    seeds = sorted({len(row.runs) for cell in cells for row in cell.rows})

    def value(cell: Cell, metric: str, best: float) -> Value:
        is_tested = metric == "accuracy" and len(cell.rows) == 1
        mean, sd = cell.mean(metric), cell.sd(metric, over_seeds=seeds != [1])
        return Value(mean, sd, cell.seeds, round(mean - best, 9) == 0, cell.tied or cell.first if is_tested else None)

    shown = list(enumerate(grid.columns))[1 if grid.has_mean and not show_mean else 0 :]
    columns = [(n, column, metric) for n, column in shown for metric in metrics]
    bests = [max((cell.mean(metric) for cell in column.cells.values()), default=0) for _, column, metric in columns]
    lines: list[tuple[str, list[Value | None]]] = [
        (
            label(line.row),
            [
                value(cell, metric, best) if (cell := line.cells[n]) else None
                for (n, _, metric), best in zip(columns, bests, strict=True)
            ],
        )
        for line in grid.lines
    ]
    return ReportTable(
        name=name,
        title=f"{grid.title}: {' and '.join(METRICS[metric] for metric in metrics)} (%)",
        notes=_notes([column for _, column in shown], seeds, [each for _, values in lines for each in values if each]),
        corner="Model",
        columns=[column.title + ("" if metric == metrics[0] else ", balanced") for _, column, metric in columns],
        lines=lines,
    )


def _notes(columns: Sequence[Column], seeds: Sequence[int], values: Sequence[Value]) -> str:
    notes = ["Bold: the highest in its column."]
    if any(each.tied is not None for each in values):
        notes.append("≈: an accuracy that the paired test cannot tell from it.")
    if any(each.tied is None for each in values):
        notes.append("Ties are tested only for accuracy on one task.")
    if seeds != [1]:
        notes.append(f"Means over {seeds[0] if len(seeds) == 1 else f'{seeds[0]} to {seeds[-1]}'} seeds.")
    if any(each.sd is not None for each in values):
        notes.append(f"±: the SD over {'folds' if seeds == [1] else 'seeds'}.")
    if any(cell.rows[1:] for column in columns for cell in column.cells.values()):
        notes.append("A mean over tasks is given only for models that have all of them.")
        if left_out := [column.title for column in columns if not column.counts]:
            notes.append(f"It leaves out {', '.join(left_out)}.")
    return " ".join(notes)
