"""The site's figures, as SVG files that need no style sheet, script or font file."""

import textwrap
from collections.abc import Iterator, Sequence

from artbench.base.text import slug
from artbench.board.report.seeds import STANDING
from artbench.board.site import costs, figures, grids
from artbench.board.site.charts import PALETTE, ClassTable, Figure, share_axis
from artbench.board.site.confusion import confusion_of
from artbench.board.site.pages import rendered, templates
from artbench.board.site.rows import ResultRow, size_text
from artbench.board.site.tables import TaskBoard, grouped

SEEDS_NOTE = " Scores, curves and the ends of intervals are means over seeds."


def drawings(boards: Sequence[TaskBoard]) -> Iterator[tuple[str, bytes]]:
    template = templates().get_template("figure.svg")
    colours = [light for light, _ in PALETTE]
    for prefix, subject, drawn in _figures(boards):
        for title, alike in grouped(drawn, lambda figure: slug(figure.title)).items():
            for number, figure in enumerate(alike, 1):
                name = f"{prefix}-{title}" + (f"-{number}" if number > 1 else "")
                context = {"figure": figure, "subject": subject, "colours": colours, "wrap": textwrap.wrap}
                yield f"figures/{name}.svg", rendered(template, **context)


def _figures(boards: Sequence[TaskBoard]) -> Iterator[tuple[str, str, list[Figure]]]:
    """The start of their files' names, what they are about, and the figures."""
    for tables in grids.tables_by_kind(boards, STANDING):
        if (grid := grids.across_tasks(grids.largest(tables))).has_mean:
            tasks = ", ".join(column.title for column in grid.columns[1:] if column.counts)
            yield grid.name, f"{grid.title}: the mean of {tasks}.", costs.grid_figures(grid)
    for board in boards:
        yield f"{board.file_name}/regimes", f"{board.name}.", costs.regime_figures(board)
        for track in board.tracks:
            prefix = f"{board.file_name}/" + "-".join(filter(None, [track.kind, track.copy]))
            subject = f"{board.name}, {track.title.lower()}."
            seeds = SEEDS_NOTE if any(row.runs[1:] for row in track.rows) else ""
            size = "" if track.rows[0].fraction == 1 else f" The largest collection: {size_text(track.rows[0])}."
            yield prefix, subject + size + seeds, figures.track_figures(board, track)
            for run in (run for row in track.rows for run in row.runs):
                drawn = [*figures.result_figures(run.result), _confusion_figure(board, run)]
                yield f"runs/{run.name}", f"{run.label} on {subject} {size_text(run)}.", drawn


def _confusion_figure(board: TaskBoard, run: ResultRow) -> Figure:
    classes, counts, tested, _ = confusion_of(run.result)
    rows: list[tuple[str, list[float | None]]] = [
        (
            board.class_name(label),
            [counts[label][other] / tested[label] if other in counts.get(label, {}) else None for other in classes],
        )
        for label in classes
    ]
    caption = "The percentage of each true class (rows) that got each label (columns)."
    if len(classes) < len(run.result.data.classes):
        caption += f" Shown are the {len(classes)} classes with most mistakes."
    return Figure("Confusion", caption, ClassTable([name for name, _ in rows], rows, share_axis("", [0, 1])))
