"""What each figure shows. The papers' rows go through the same code as ours, in figures of their own."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from artbench.base.text import percent
from artbench.board.site.charts import (
    COLOURS,
    LARGEST_VALUE,
    Axis,
    ClassTable,
    DotChart,
    DotGroup,
    Figure,
    Plot,
    Series,
    Style,
    extent,
    linear_axis,
    share_axis,
    styles_of,
)
from artbench.board.site.costs import cost_figures
from artbench.board.site.rows import ReportedRow, ResultRow, Row, per_class_text, share_text
from artbench.board.site.tables import TaskBoard, Track, grouped
from artbench.protocol.recipes import DEFAULT_OPTIMIZER
from artbench.results.published import published_recall
from artbench.results.schema import Result

MAX_CURVE_POINTS = 100
MAX_DOTS_PER_GROUP = 14

CURVE_CAPTION = "Mean over folds; bands are ± 1 standard error. A fold that stopped early keeps its last value."
CUT_NOTE = f" Only the first {COLOURS} rows are drawn."


def track_figures(board: TaskBoard, track: Track[ResultRow]) -> list[Figure]:
    everything, rows = track.rows, track.tables[0].rows
    shown, styles = rows[:COLOURS], styles_of(rows)
    cut = CUT_NOTE if rows[COLOURS:] else ""
    curves = [(row.label, styles[row.setup], [run.result for run in row.runs]) for row in shown]
    intervals = "Lines are 95% intervals."
    recall = [(row.label, mean_recall(row)) for row in shown]
    classes = {label: board.class_name(label) for label in sorted(rows[0].result.data.classes, key=board.class_name)}
    return [
        *_size_figure(everything),
        *cost_figures([[row] for row in rows], "Accuracy"),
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
        *_size_figure(track.rows, " The paper shrinks the test set too."),
        *_optimizer_figure(rows, spread),
        *_family_figure(rows, spread),
        *_class_figure({name: name for _, by_class in recall for name in by_class}, recall, ""),
    ]


def result_figures(result: Result) -> list[Figure]:
    training, validation = ("Training", Style(1), [result]), ("Validation", Style(0), [result])
    return [
        *_curve_figure("Loss", [_curve(*training, "train_loss"), _curve(*validation, "validation_loss")]),
        *_curve_figure("Validation accuracy", [_curve(*validation, "validation_accuracy")]),
    ]


def mean_recall(row: ResultRow) -> dict[str, float]:
    runs = [run.metrics.per_class_recall for run in row.runs]
    return {label: statistics.fmean(run[label] for run in runs) for label in runs[0]}


def _curve(label: str, style: Style, seeds: Sequence[Result], field: str) -> Series | None:
    runs = [[values for fold in result.folds if (values := getattr(fold.curves, field))] for result in seeds]
    if not all(runs):
        return None
    longest = max(len(fold) for run in runs for fold in run)
    epochs = np.unique(np.geomspace(1, longest, MAX_CURVE_POINTS).round().astype(int)).tolist()
    folds = [
        np.mean([[fold[min(epoch, len(fold)) - 1] for epoch in epochs] for fold in each_seed], axis=0)
        for each_seed in zip(*runs, strict=False)
    ]
    values = np.clip(folds, 0, LARGEST_VALUE)
    error = values.std(axis=0, ddof=1) / len(folds) ** 0.5 if folds[1:] else np.zeros(len(epochs))
    return Series(label=label, style=style, x=epochs, y=values.mean(axis=0).tolist(), error=error.tolist())


def _curve_figure(title: str, curves: Sequence[Series | None], note: str = "") -> Iterator[Figure]:
    if series := [curve for curve in curves if curve]:
        last = max(each.x[-1] for each in series)
        ends = [max(end, 0) for end in extent(series)]
        y = share_axis("Accuracy", ends) if "accuracy" in title else linear_axis("Cross-entropy", ends)
        plot = Plot(linear_axis("Epoch", [0, last], least_span=5), y, series, markers=last == 1)
        yield Figure(title, CURVE_CAPTION + note, plot)


def _size_figure(rows: Sequence[Row], note: str = "") -> Iterator[Figure]:
    sizes = Counter(row.setup for row in rows)
    studied = [row for row in rows if sizes[row.setup] > 1]
    styles = styles_of(studied)
    drawn = [row for row in studied if row.setup in styles]
    note += CUT_NOTE if drawn != studied else ""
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
    ticks = {row.fraction: f"{share_text(row.fraction)}\n{per_class_text(row)}" for row in drawn}
    title = "Training images: share, and per class (log scale)"
    x = Axis(title, fractions[0] / 1.1, fractions[-1] * 1.1, dict(sorted(ticks.items())), log=True)
    plot = Plot(x, share_axis("Accuracy", extent(series)), series, markers=True)
    yield Figure("Accuracy against collection size", "Bands are ± 1 standard error over folds." + note, plot)


def _optimizer_figure(rows: Sequence[Row], caption: str) -> Iterator[Figure]:
    """Each model at the largest fraction that has several."""
    groups: dict[str, DotGroup] = {}
    for (model, fraction), runs in grouped(rows, lambda row: (row.model, row.fraction)).items():
        if model not in groups and len({run.optimizer for run in runs}) > 1:
            title = model if fraction == 1 else f"{model}, on {share_text(fraction)} of the training images"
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
                f"{family}, mean {percent(statistics.fmean(row.accuracy for row in members))}",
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
