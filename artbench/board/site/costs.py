"""Accuracy against cost. Timings are compared only where they come from the same hardware."""

import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence

from artbench.board.site.charts import (
    LARGEST_VALUE,
    Figure,
    Plot,
    Series,
    Style,
    extent,
    log_axis,
    share_axis,
    style_of,
    styles_of,
)
from artbench.board.site.grids import Grid
from artbench.board.site.rows import ResultRow, Row, hardware_text, name_parts
from artbench.board.site.tables import Item, TaskBoard, grouped
from artbench.results.schema import Result

MAX_POINTS = 60
MAX_HARDWARE_CHARTS = 3
# The transfer paper's, and the strongest: without that, fine-tuning would look far ahead of anything frozen.
FROZEN_RIVALS = ("ots", "multilayer")


def grid_figures(grid: Grid) -> list[Figure]:
    """Of the first column, which is the mean if there is one."""
    cells = [line.cells[0].rows for line in grid.lines if line.cells[0]]
    return list(cost_figures(cells, "Mean accuracy" if grid.has_mean else "Accuracy"))[:1] if cells else []


def regime_figures(board: TaskBoard) -> list[Figure]:
    """The transfer paper's trade-off between frozen and trained networks, on one scale."""
    titles = {
        row: track.title
        for track in board.leading
        if (track.regime in FROZEN_RIVALS or not track.rows[0].result.recipe.frozen) and not (track.tuned or track.copy)
        for row in track.rows
        if row.fraction == 1 and track.protocol == board.tracks[0].protocol and _is_timed(row)
    }
    figures = []
    for hardware, members in _by_hardware(titles, lambda row: _machine(row.result)):
        epochs = [fold.epochs for row in members if not row.result.recipe.frozen for fold in row.result.folds]
        colours = {title: number for number, title in enumerate(grouped(members, titles.__getitem__))}
        if not epochs or len(colours) < 2:
            continue
        kinds = grouped(members[:MAX_POINTS], lambda row: (titles[row], row.family))
        series = [
            Series(
                label=f"{regime}, {family}",
                style=Style(colours[regime], family == "Transformer"),
                names=[_short_name(row) for row in points],
                x=[_seconds_per_pass(row.result) for row in points],
                y=[row.accuracy for row in points],
                error=[0] * len(points),
            )
            for (regime, family), points in kinds.items()
        ]
        x = log_axis("Seconds for one pass over the training images (log scale)", [n for s in series for n in s.x])
        caption = (
            f"Timed on {hardware}. A frozen network makes one pass over the images. A trained one makes a pass in "
            f"every epoch, and a fold here took {statistics.fmean(epochs):,.0f} epochs on average."
        )
        caption += _precision_note(members)
        plot = Plot(x, share_axis("Accuracy", extent(series)), series, markers=True)
        figures.append(Figure("Accuracy against training time", caption, plot))
    return figures


def _machine(result: Result) -> str:
    return hardware_text((result.timings.images_per_second_hardware or "") if result.recipe.frozen else result.hardware)


def _precision_note(rows: Iterable[ResultRow]) -> str:
    """A model that works only in fp32 stays on its machine's chart, where the others may have run in bf16."""
    precisions = sorted({row.result.precision for row in rows})
    return f" Their precisions differ ({', '.join(precisions)}), which changes speed." if precisions[1:] else ""


def _cost(result: Result) -> float:
    """Zero if it was not measured."""
    return (result.timings.images_per_second if result.recipe.frozen else result.timings.seconds_per_epoch) or 0


def _seconds_per_pass(result: Result) -> float:
    images = max(1.0, statistics.fmean(fold.train_images for fold in result.folds))
    return images / _cost(result) if result.recipe.frozen else _cost(result)


def _is_timed(row: ResultRow) -> bool:
    return 1 / LARGEST_VALUE < _cost(row.result) < LARGEST_VALUE


def _by_hardware(items: Iterable[Item], hardware: Callable[[Item], str]) -> list[tuple[str, list[Item]]]:
    return sorted(grouped(items, hardware).items(), key=lambda each: -len(each[1]))[:MAX_HARDWARE_CHARTS]


def _short_name(row: Row) -> str:
    """Without the library, the owner and the weights' tag."""
    _, name, _, _ = name_parts(row.model)
    short = name if len(name) <= 22 else re.sub(r"[-_][^-_]*$", "", name[:21]) + "…"
    return short + row.label.removeprefix(row.model)


def cost_figures(models: Sequence[Sequence[ResultRow]], score: str) -> Iterator[Figure]:
    """Each model has a row for each task. Its cost is their median, and all must be from one machine."""

    def machine(row: ResultRow) -> str:
        return _machine(row.result) + ("" if frozen else f", {row.result.precision}")

    frozen, styles = models[0][0].result.recipe.frozen, styles_of([rows[0] for rows in models])
    timed = [rows for rows in models if all(map(_is_timed, rows)) and len(set(map(machine, rows))) == 1]
    title = "Backbone’s images per second (log scale)" if frozen else "Seconds per epoch (log scale)"
    for hardware, members in _by_hardware(timed, lambda rows: machine(rows[0])):
        # Optimizers on one frozen backbone all cost the same.
        if len({rows[0].model if frozen else rows[0].setup for rows in members}) < 2:
            continue
        series = [
            Series(
                label=rows[0].label,
                style=styles.get(rows[0].setup, style_of(rows[0])),
                names=[_short_name(rows[0])],
                x=[statistics.median(_cost(row.result) for row in rows)],
                y=[statistics.fmean(row.accuracy for row in rows)],
                error=[0],
            )
            for rows in members[:MAX_POINTS]
        ]
        x, y = log_axis(title, [each.x[0] for each in series]), share_axis(score, extent(series))
        caption = (
            f"Rows timed on {hardware}, as their signers recorded. Cheaper is to the {'right' if frozen else 'left'}."
        )
        if any(each.style.transformer for each in series):
            caption += " Squares are transformers."
        caption += _precision_note(row for rows in members for row in rows)
        cut = f" Only the first {MAX_POINTS} rows are drawn." if members[MAX_POINTS:] else ""
        yield Figure("Accuracy against cost", caption + cut, Plot(x, y, series, markers=True))
