"""Which rows share a table, in what order, and which of them tie with its leader."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeVar

from artbench.base.digests import digest_of
from artbench.base.text import slug
from artbench.board.comparison import comparison_key
from artbench.board.site.rows import AnyRow, ReportedRow, ResultRow, reported_row, with_colours
from artbench.protocol.folds import FOLDS, folds_of
from artbench.protocol.recipes import PROTOCOL_VERSION
from artbench.regimes import REGIMES
from artbench.results.published import SWEEPS, published_figures
from artbench.results.schema import Result
from artbench.scoring.pairs import later_differences
from artbench.tasks.definition import TaskDefinition, builtin_tasks

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

STANDINGS = ("official", "pending", "unofficial")
# From the one that learns least from the task to the one that learns most. Any other regime comes after these.
REGIME_ORDER = ("zero-shot", "knn", "ots", "probe", "multilayer", "lora", "ft", "scratch")


def regime_place(name: str) -> int:
    return [*REGIME_ORDER, *REGIMES].index(name)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


class Rank(NamedTuple):
    place: int
    """By the score alone."""
    best: int
    """One more than the number of rows that are better."""
    worst: int

    def __str__(self) -> str:
        return str(self.best) if self.best == self.worst else f"{self.best}–{self.worst}"


@dataclass(frozen=True, kw_only=True)
class Table(Generic[AnyRow]):
    fraction: float
    rows: list[AnyRow]
    ranks: dict[AnyRow, Rank] = field(default_factory=dict)
    """Of official rows alone."""
    tied: set[AnyRow] = field(default_factory=set)
    """The rows after the first that the data cannot tell from it."""


@dataclass(frozen=True, kw_only=True)
class Track(Generic[AnyRow]):
    """The tables of one regime on one set of images, from the largest fraction down."""

    standing: str
    regime: str
    tuned: bool = False
    protocol: int = PROTOCOL_VERSION
    folds: tuple[int, ...] = ()
    """Empty unless its rows lack some."""
    changes: str = ""
    copy: str = ""
    """Tells its test images from those of a larger track with the same title and standing, if there is one."""
    tables: list[Table[AnyRow]]

    @property
    def kind(self) -> str:
        """The title as part of a file's name or an address. It does not depend on what else the board has."""
        parts = [
            self.regime,
            self.tuned and "tuned",
            self.changes and f"{slug(self.changes)[:24].strip('-.')}-{digest_of(self.changes)[:6]}",
            self.folds and "fold-" + "-".join(map(str, self.folds)),
            self.protocol != PROTOCOL_VERSION and f"protocol-{self.protocol}",
        ]
        return "-".join(part for part in parts if part)

    @property
    def anchor(self) -> str:
        return "-".join(filter(None, [self.kind, "" if self.standing == "official" else self.standing, self.copy]))

    def anchor_of(self, table: Table[AnyRow]) -> str:
        return f"{self.anchor}-at-{100 * table.fraction:.12g}"

    @property
    def title(self) -> str:
        folds = f", fold {' + '.join(map(str, self.folds))}" if self.folds else ""
        protocol = "" if self.protocol == PROTOCOL_VERSION else f", protocol {self.protocol}"
        changes = f", {self.changes}" if self.changes else ""
        return REGIMES[self.regime].title + (", tuned rates" if self.tuned else "") + changes + folds + protocol

    @property
    def order(self) -> tuple[int, int, bool]:
        """The latest protocol first."""
        return -self.protocol, regime_place(self.regime), self.tuned

    @property
    def rows(self) -> list[AnyRow]:
        return [row for table in self.tables for row in table.rows]


@dataclass(frozen=True, kw_only=True)
class TaskBoard:
    name: str
    definition: TaskDefinition | None
    """None for a user's own task."""
    tracks: list[Track[ResultRow]]
    reported: list[Track[ReportedRow]]

    @property
    def file_name(self) -> str:
        return self.name if self.definition else f"{slug(self.name)}-{digest_of(self.name)[:12]}"

    @property
    def page(self) -> str:
        return f"tasks/{self.file_name}.html"

    @property
    def entries(self) -> list[ResultRow]:
        return [entry for track in self.tracks for entry in track.rows]

    @property
    def reported_rows(self) -> list[ReportedRow]:
        return [row for track in self.reported for row in track.rows]

    @property
    def sections(self) -> list[Track[Any]]:
        """Each regime's reported figures follow its official rows. Pending and unofficial rows come last."""
        official = [track for track in self.tracks if track.standing == "official"]
        beside: list[Track[Any]] = [*official, *self.reported]
        return sorted(beside, key=lambda track: track.order[:2]) + self.tracks[len(official) :]

    @property
    def leading(self) -> list[Track[ResultRow]]:
        """The tracks of the best standing that the task has."""
        return [track for track in self.tracks if track.standing == self.tracks[0].standing]

    @property
    def variant_of(self) -> str | None:
        """The papers' task that this built-in one corrects."""
        return next((name for name in SWEEPS if self.name.startswith(f"{name}-")), None)

    @property
    def command(self) -> str:
        """What makes the first results of a built-in task."""
        if self.name in SWEEPS:
            return f"artbench sweep {SWEEPS[self.name]}"
        return f"artbench run --task {self.name} --model resnet50 --regime ots"

    def class_name(self, label: str) -> str:
        return self.definition.display_names.get(label, label) if self.definition else label

    def reported_beside(self, track: Track[ResultRow], table: Table[ResultRow]) -> dict[str, float]:
        """The paper's accuracy for those of a table's experiments that it ran too, by label."""
        labels = {row.label for row in table.rows if track.standing == "official" and not track.tuned}
        return {
            row.label: row.accuracy
            for row in self.reported_rows
            if row.label in labels and (row.published.regime, row.fraction) == (track.regime, table.fraction)
        }


def task_boards(entries: Sequence[ResultRow]) -> list[TaskBoard]:
    """Tasks with results come first, then the other built-in ones."""
    ours = grouped(entries, lambda entry: entry.result.task)
    theirs = grouped(with_colours([reported_row(each) for each in published_figures()]), lambda row: row.published.task)
    builtin = builtin_tasks()
    names = {*ours, *(name for name, definition in builtin.items() if not definition.synthetic)}
    return [
        TaskBoard(
            name=name,
            definition=builtin.get(name),
            tracks=_tracks(ours.get(name, [])),
            reported=_reported_tracks(theirs.get(name, [])),
        )
        for name in sorted(names, key=lambda name: (name not in ours, name))
    ]


def _tracks(entries: Sequence[ResultRow]) -> list[Track[ResultRow]]:
    def track_of(entry: ResultRow) -> Hashable:
        result = entry.result
        recipe = result.regime, result.recipe.tunes_lr, result.protocol_version, entry.changes
        return entry.standing, recipe, comparison_key(result)

    tracks = [
        Track(
            standing=members[0].standing,
            regime=members[0].result.regime,
            tuned=members[0].result.recipe.tunes_lr,
            protocol=members[0].result.protocol_version,
            folds=_some_folds(members[0].result),
            changes=members[0].changes,
            tables=[table_of(rows) for rows in _by_fraction(members)],
        )
        for members in sorted(grouped(entries, track_of).values(), key=len, reverse=True)
    ]
    tracks = [
        replace(track, copy=digest_of(comparison_key(track.rows[0].result))[:6]) if place else track
        for copies in grouped(tracks, lambda track: track.anchor).values()
        for place, track in enumerate(copies)
    ]
    return sorted(
        tracks,
        key=lambda track: (STANDINGS.index(track.standing), -len(track.folds or FOLDS), track.order, track.changes),
    )


def _some_folds(result: Result) -> tuple[int, ...]:
    folds = tuple(fold.fold for fold in result.folds)
    return () if folds == folds_of(result.data.split) else folds


def _by_fraction(rows: Iterable[AnyRow]) -> list[list[AnyRow]]:
    return list(grouped(sorted(rows, key=lambda row: -row.fraction), lambda row: row.fraction).values())


def table_of(entries: Iterable[ResultRow]) -> Table[ResultRow]:
    """The rows must share their test images."""

    def score(entry: ResultRow) -> float:
        return round(entry.accuracy, 9)  # equal counts of hits can differ in the last bits of their mean

    rows = sorted(entries, key=score, reverse=True)
    first_at = {score(row): place for place, row in reversed(list(enumerate(rows, 1)))}
    models = [[run.predictions for run in row.runs] for row in rows]
    wins, losses, tied = Counter[ResultRow](), Counter[ResultRow](), set(rows[1:])
    for place, differences in enumerate(later_differences(models, max(1, math.comb(len(rows), 2)))):
        beaten = [row for row, gap in zip(rows[place + 1 :], differences, strict=True) if gap.decisive]
        wins[rows[place]] = len(beaten)
        losses.update(beaten)
        if place == 0:
            tied -= set(beaten)
    ranks = {row: Rank(first_at[score(row)], 1 + losses[row], len(rows) - wins[row]) for row in rows}
    return Table(fraction=rows[0].fraction, rows=rows, ranks=ranks if rows[0].standing == "official" else {}, tied=tied)


def _reported_tracks(reported: Sequence[ReportedRow]) -> list[Track[ReportedRow]]:
    by_name = sorted(reported, key=lambda row: (regime_place(row.published.regime), row.label))
    return [
        Track(
            standing="reported",
            regime=regime,
            tables=[Table(fraction=rows[0].fraction, rows=rows) for rows in _by_fraction(members)],
        )
        for regime, members in grouped(by_name, lambda row: row.published.regime).items()
    ]
