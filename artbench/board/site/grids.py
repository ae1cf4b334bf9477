"""Tables with a line for each model and a column for each task or regime, for the site and for `report`."""

import statistics
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from artbench.board.site.rows import ResultRow, share_text
from artbench.board.site.tables import Table, TaskBoard, Track, grouped

LineKey = Callable[[ResultRow], Hashable]


@dataclass(frozen=True)
class Cell:
    rows: Sequence[ResultRow]
    """One, or in a mean one for each task."""
    first: bool = False
    tied: bool = False
    """With the first of its column."""

    @property
    def accuracy(self) -> float:
        return self.mean("accuracy")

    @property
    def seeds(self) -> int:
        return min(len(row.runs) for row in self.rows)

    def mean(self, metric: str) -> float:
        return statistics.fmean(statistics.fmean(_over_seeds(row, metric)) for row in self.rows)

    def sd(self, metric: str, *, over_seeds: bool) -> float | None:
        """A mean over tasks has none."""
        row, *others = self.rows
        values = _over_seeds(row, metric) if over_seeds else getattr(row.metrics, metric).folds
        return None if others or len(values) < 2 else float(np.std(values, ddof=1))


def _over_seeds(row: ResultRow, metric: str) -> list[float]:
    return [getattr(run.metrics, metric).mean for run in row.runs]


@dataclass(frozen=True)
class Column:
    title: str
    cells: dict[Hashable, Cell]
    page: str = ""
    """Where the site has its full table."""
    counts: bool = True
    """Towards a mean over tasks."""


class Line(NamedTuple):
    row: ResultRow
    """One of its rows, for the model's name and facts: a pretrained one if it has any."""
    cells: list[Cell | None]


@dataclass(frozen=True, kw_only=True)
class Grid:
    name: str
    title: str
    columns: list[Column]
    has_mean: bool = False
    """In its first column."""

    @property
    def lines(self) -> list[Line]:
        """By the mean if there is one. Otherwise, and for lines without it, the fuller and then the better first."""

        def order(line: Line) -> tuple[bool, int, float, str]:
            if self.has_mean and line.cells[0]:
                return False, 0, -round(line.cells[0].accuracy, 9), line.row.label
            scores = [cell.accuracy for cell in line.cells if cell]
            return True, -len(scores) * self.has_mean, -round(max(scores), 9), line.row.label

        named = [(key, cell.rows[0]) for column in self.columns for key, cell in column.cells.items()]
        rows = dict(sorted(named, key=lambda each: each[1].result.recipe.pretrained))
        return sorted(
            (Line(row, [each.cells.get(key) for each in self.columns]) for key, row in rows.items()), key=order
        )


class Placed(NamedTuple):
    """A table, with where it stands."""

    board: TaskBoard
    track: Track[ResultRow]
    table: Table[ResultRow]

    @property
    def task(self) -> str:
        split = self.table.rows[0].result.data.split
        return f"{self.board.name} ({split}, {self.track.copy})" if self.track.copy else self.board.name

    def column(self, title: str, key: LineKey = lambda row: row.setup) -> Column:
        table = self.table
        cells = {
            key(row): Cell([row], first=round(row.accuracy - table.rows[0].accuracy, 9) == 0, tied=row in table.tied)
            for row in table.rows
        }
        return Column(title, cells, f"{self.board.page}#{self.track.anchor_of(table)}", counts=not self.track.copy)


def tables_by_kind(boards: Sequence[TaskBoard], standing: str) -> list[list[Placed]]:
    """For each regime, and each variant of one, its tables on every task, from the largest fraction down."""
    tables = [
        Placed(board, track, table)
        for board in boards
        for track in board.tracks
        if track.standing == standing
        for table in track.tables
    ]
    tables.sort(key=lambda each: (each.track.order, each.track.kind, -each.table.fraction))
    return list(grouped(tables, lambda each: each.track.kind).values())


def largest(tables: Sequence[Placed]) -> list[Placed]:
    return [each for each in tables if each.table.fraction == tables[0].table.fraction]


def mean_column(title: str, columns: Sequence[Column]) -> Column:
    """For the lines that have all of `columns`."""
    keys = [key for key in columns[0].cells if all(key in column.cells for column in columns)]
    return Column(title, {key: Cell([row for each in columns for row in each.cells[key].rows]) for key in keys})


def widely_run(columns: Sequence[Column]) -> list[Column]:
    """Without this, one model's run on a new task would take the mean from all the others."""
    most = max(len(column.cells) for column in columns)
    return [replace(column, counts=column.counts and 2 * len(column.cells) >= most) for column in columns]


def across_tasks(tables: Sequence[Placed]) -> Grid:
    """The tables are of one kind and fraction."""
    track, fraction = tables[0].track, tables[0].table.fraction
    columns = widely_run([each.column(each.task) for each in tables])
    counted = [column for column in columns if column.counts]
    means = [mean_column("Mean", counted)] if counted[1:] else []
    title = track.title + ("" if fraction == 1 else f", on {share_text(fraction)} of the training images")
    return Grid(name=track.kind, title=title, columns=means + columns, has_mean=bool(means))


def across_regimes(tables: Iterable[Placed]) -> Grid | None:
    """Each model under each regime at the default rates: on one task, or as the mean over those that most have."""
    whole = [each for each in tables if each.table.fraction == 1 and not (each.track.tuned or each.track.copy)]
    latest = [each for each in whole if each.track.protocol == max(other.track.protocol for other in whole)]
    by_task = grouped(latest, lambda each: each.task)
    sizes = {task: sum(len(each.table.rows) for each in members) for task, members in by_task.items()}
    tasks = [task for task, size in sizes.items() if 2 * size >= max(sizes.values())]
    columns = []
    for members in grouped(latest, lambda each: each.track.kind).values():
        name = members[0].track.title
        parts = [each.column(name, lambda row: row.label) for each in members if each.task in tasks]
        if len(parts) == len(tasks):
            columns.append(mean_column(name, parts) if parts[1:] else parts[0])
    columns = [column for column in columns if column.cells]
    if len(columns) < 2:
        return None
    on = f"as the mean of {', '.join(tasks)}" if tasks[1:] else f"on {tasks[0]}"
    return Grid(name="regimes", title=f"Each regime, {on}", columns=columns)


def fullest(grids: Sequence[Grid], preferred: str | None = None) -> Grid:
    """The one to open first: that with most models and tasks in the latest protocol, then `preferred` or the best."""

    def merit(grid: Grid) -> tuple[int, int, bool, float]:
        rows = [row for column in grid.columns for cell in column.cells.values() for row in cell.rows]
        best = max(cell.accuracy for cell in grid.columns[0].cells.values()) if grid.columns[0].cells else 0
        size = len({(row.model, row.result.task) for row in rows})
        return rows[0].result.protocol_version, size, grid.name == preferred, best

    return max(grids, key=merit)
