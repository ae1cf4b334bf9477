"""What each figure shows. The papers' rows go through the same code as ours, in figures of their own."""

import statistics
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from artbench.board.site.charts import Axis, Plot, Series, extent, linear_axis, log_axis, share_axis
from artbench.board.site.rows import ReportedRow, ResultRow, Row
from artbench.board.site.tables import TaskBoard, Track, grouped
from artbench.protocol.recipes import DEFAULT_OPTIMIZER
from artbench.results.published import published_recall
from artbench.results.schema import Result

COLOURS = 10
MAX_CURVE_POINTS = 100
MAX_DOTS_PER_GROUP = 12
MAX_HARDWARE_CHARTS = 3
# Nothing can check a result's losses and timings, so figures hold them to what an axis can show.
LARGEST_VALUE = 1e9

CURVE_CAPTION = "Mean over folds; bands are ± 1 standard error. A fold that stopped early keeps its last value."


class DotGroup(NamedTuple):
    title: str
    dots: list[tuple[str, Row]]


@dataclass(frozen=True)
class DotChart:
    axis: Axis
    groups: list[DotGroup]


@dataclass(frozen=True)
class ClassTable:
    columns: list[str]
    rows: list[tuple[str, list[float | None]]]
    shading: Axis


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    content: Plot | DotChart | ClassTable


def track_figures(board: TaskBoard, track: Track[ResultRow]) -> list[Figure]:
    everything, rows = track.rows, track.tables[0].rows
    shown, styles = rows[:COLOURS], _styles(everything)
    cut = f" Only the first {COLOURS} rows are drawn." if any(row.setup not in styles for row in everything) else ""
    curves = [(row.label, styles[row.setup], row.result) for row in shown]
    intervals = "Lines are 95% intervals."
    recall = [(row.label, row.result.metrics.per_class_recall) for row in shown]
    classes = {label: board.class_name(label) for label in rows[0].result.data.classes}
    return [
        *_size_figure(everything, styles, cut),
        *_cost_figures(shown, styles, cut),
        *_curve_figure("Validation loss", [_curve(*each, "validation_loss") for each in curves], cut),
        *_curve_figure("Validation accuracy", [_curve(*each, "validation_accuracy") for each in curves], cut),
        *_optimizer_figure(everything, intervals),
        *_family_figure(rows, intervals),
        *_class_figure(classes, recall, cut),
    ]


def reported_figures(board: TaskBoard, track: Track[ReportedRow]) -> list[Figure]:
    rows = track.tables[0].rows
    spread = "Lines are ± 1 SD." if rows[0].standard_error else "The paper gives no spread."
    recall = list(published_recall(board.name).items())
    return [
        *_size_figure(track.rows, _styles(rows), " The paper shrinks the test set too."),
        *_optimizer_figure(rows, spread),
        *_family_figure(rows, spread),
        *_class_figure({name: name for _, by_class in recall for name in by_class}, recall, ""),
    ]


def result_figures(result: Result) -> list[Figure]:
    training, validation = ("Training", "c1", result), ("Validation", "c0", result)
    return [
        *_curve_figure("Loss", [_curve(*training, "train_loss"), _curve(*validation, "validation_loss")]),
        *_curve_figure("Validation accuracy", [_curve(*validation, "validation_accuracy")]),
    ]


def _styles(rows: Sequence[Row]) -> dict[Hashable, str]:
    """For the first setups. Colours go by name, so the same models look the same under every regime."""
    first = [runs[0] for runs in grouped(rows, lambda row: row.setup).values()][:COLOURS]
    return {
        row.setup: f"c{number}" + (" transformer" if row.family == "Transformer" else "")
        for number, row in enumerate(sorted(first, key=lambda row: row.label))
    }


def _curve(label: str, style: str, result: Result, field: str) -> Series | None:
    folds = [values for fold in result.folds if (values := getattr(fold.curves, field))]
    if not folds:
        return None
    epochs = np.unique(np.geomspace(1, max(map(len, folds)), MAX_CURVE_POINTS).round().astype(int)).tolist()
    values = np.clip([[fold[min(epoch, len(fold)) - 1] for epoch in epochs] for fold in folds], 0, LARGEST_VALUE)
    error = values.std(axis=0, ddof=1) / len(folds) ** 0.5 if folds[1:] else np.zeros(len(epochs))
    return Series(label=label, style=style, x=epochs, y=values.mean(axis=0).tolist(), error=error.tolist())


def _curve_figure(title: str, curves: Sequence[Series | None], note: str = "") -> Iterator[Figure]:
    if series := [curve for curve in curves if curve]:
        last = max(each.x[-1] for each in series)
        ends = [max(end, 0) for end in extent(series)]
        y = share_axis("Accuracy", ends) if "accuracy" in title else linear_axis("Cross-entropy", ends)
        plot = Plot(linear_axis("Epoch", [0, last], least_span=5), y, series, markers=last == 1)
        yield Figure(title, CURVE_CAPTION + note, plot)


def _size_figure(rows: Sequence[Row], styles: Mapping[Hashable, str], note: str) -> Iterator[Figure]:
    drawn = [row for row in rows if row.setup in styles]
    fractions = sorted({row.fraction for row in drawn})
    if len(fractions) < 2:
        return
    series = [
        Series(
            label=runs[0].label,
            style=styles[setup],
            x=[run.fraction for run in runs],
            y=[run.accuracy for run in runs],
            error=[run.standard_error for run in runs],
        )
        for setup, runs in grouped(drawn, lambda row: row.setup).items()
    ]
    ticks = {fraction: f"{100 * fraction:g}%" for fraction in fractions}
    x = Axis("Share of the training images (log scale)", fractions[0] / 1.1, fractions[-1] * 1.1, ticks, log=True)
    plot = Plot(x, share_axis("Accuracy", extent(series)), series, markers=True)
    yield Figure("Accuracy against collection size", "Bands are ± 1 standard error over folds." + note, plot)


def _cost(result: Result) -> tuple[str, float]:
    """Where it was measured, and the figure: zero if there is none."""
    timings = result.timings
    if result.recipe.frozen:
        return timings.images_per_second_hardware or "", timings.images_per_second or 0
    return f"{result.hardware}, {result.precision}", timings.seconds_per_epoch or 0


def _cost_figures(rows: Sequence[ResultRow], styles: Mapping[Hashable, str], note: str) -> Iterator[Figure]:
    timed = [row for row in rows if 1 / LARGEST_VALUE < _cost(row.result)[1] < LARGEST_VALUE]
    frozen = rows[0].result.recipe.frozen
    title = "Backbone’s images per second (log scale)" if frozen else "Seconds per epoch (log scale)"
    machines = grouped(timed, lambda row: _cost(row.result)[0])
    for hardware, members in sorted(machines.items(), key=lambda each: -len(each[1]))[:MAX_HARDWARE_CHARTS]:
        # Optimizers on one frozen backbone all cost the same.
        if len({row.model if frozen else row.setup for row in members}) < 2:
            continue
        series = [
            Series(label=row.label, style=styles[row.setup], x=[_cost(row.result)[1]], y=[row.accuracy], error=[0])
            for row in members
        ]
        x, y = log_axis(title, [each.x[0] for each in series]), share_axis("Accuracy", extent(series))
        caption = (
            f"Rows timed on {hardware}, as their signers recorded. Cheaper is to the {'right' if frozen else 'left'}."
        )
        yield Figure("Accuracy against cost", caption + note, Plot(x, y, series, markers=True))


def _optimizer_figure(rows: Sequence[Row], caption: str) -> Iterator[Figure]:
    """Each model at the largest fraction that has several."""
    groups: dict[str, DotGroup] = {}
    for (model, fraction), runs in grouped(rows, lambda row: (row.model, row.fraction)).items():
        if model not in groups and len({run.optimizer for run in runs}) > 1:
            title = model if fraction == 1 else f"{model}, on {100 * fraction:g}% of the training images"
            groups[model] = DotGroup(title, [(run.optimizer, run) for run in runs if run.optimizer])
    if groups:
        yield _dot_figure("Optimizers", caption, list(groups.values()))


def _family_figure(rows: Sequence[Row], caption: str) -> Iterator[Figure]:
    # Each model counts once, with the usual optimizer if it has been run with that.
    models = grouped(rows, lambda row: row.model).values()
    chosen = {min(runs, key=lambda run: run.optimizer != DEFAULT_OPTIMIZER) for runs in models}
    families = grouped((row for row in rows if row in chosen), lambda row: row.family)
    if len(families) > 1:
        groups = [
            DotGroup(
                f"{family}, mean {statistics.fmean(row.accuracy for row in members):.1%}",
                [(row.label, row) for row in members],
            )
            for family, members in sorted(families.items())
        ]
        title = "CNNs against transformers" if {"CNN", "Transformer"} <= families.keys() else "Families of models"
        yield _dot_figure(title, f"{caption} The models differ in more than their family.", groups)


def _dot_figure(title: str, caption: str, groups: Sequence[DotGroup]) -> Figure:
    shown = [DotGroup(group.title, group.dots[:MAX_DOTS_PER_GROUP]) for group in groups[:COLOURS]]
    cut = f" At most {COLOURS} groups of {MAX_DOTS_PER_GROUP} rows are drawn." if shown != groups else ""
    return Figure(title, caption + cut, DotChart(interval_axis(row for each in shown for _, row in each.dots), shown))


def interval_axis(rows: Iterable[Row]) -> Axis:
    return share_axis("Accuracy", [end for row in rows for end in (row.accuracy, *(row.spread or ()))])


def _class_figure(
    classes: Mapping[str, str], recall: Sequence[tuple[str, Mapping[str, float]]], note: str
) -> Iterator[Figure]:
    if len(recall) < 2:  # one model's is on its own page
        return
    rows = [(name, [by_class.get(label) for _, by_class in recall]) for label, name in classes.items()]
    shading = share_axis("", [share for _, by_class in recall for share in by_class.values()])
    caption = "The percentage of each class’s test images that got the right label." + note
    yield Figure("Accuracy by class", caption, ClassTable([label for label, _ in recall], rows, shading))
