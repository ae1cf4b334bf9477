"""The table that a terminal shows while a sweep runs."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from rich import box
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from artbench.base.progress import console
from artbench.base.text import printable
from artbench.sweeps.jobs import SweepJob

LINES_AROUND_ROWS = 6


def live_table(jobs: Sequence[SweepJob]) -> AbstractContextManager[object]:
    if not console.is_terminal:
        return nullcontext()
    return Live(get_renderable=lambda: _table(jobs), console=console, transient=True, refresh_per_second=2)


def _table(jobs: Sequence[SweepJob]) -> Table:
    """Jobs at work come first, then as many of the waiting ones as fit. Each that ends gets a line above."""
    counts = Counter(("at work" if job.activity else "waiting") if job.open else job.report.state for job in jobs)
    table = Table(
        *(Column(title, no_wrap=title in ("Folds", "Where")) for title in ("Job", "Folds", "Where", "Now")),
        caption=", ".join(f"{count:,} {state}" for state, count in sorted(counts.items())),
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
    )
    rows = []
    for job in sorted((job for job in jobs if job.open), key=lambda job: not job.activity):
        folds = len(job.options.folds)
        for place, activity in (job.activity.copy() or {"": "waiting"}).items():
            rows.append([job.report.title, f"{folds - len(job.folds_left)}/{folds}", place, activity])
    for row in rows[: max(1, console.height - LINES_AROUND_ROWS)]:
        table.add_row(*(Text(printable(cell), no_wrap=True, overflow="ellipsis") for cell in row))
    return table
