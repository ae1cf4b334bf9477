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
from artbench.sweeps.jobs import Entry

LINES_AROUND_ROWS = 6


def live_table(entries: Sequence[Entry]) -> AbstractContextManager[object]:
    if not console.is_terminal:
        return nullcontext()
    return Live(get_renderable=lambda: _table(entries), console=console, transient=True, refresh_per_second=2)


def _table(entries: Sequence[Entry]) -> Table:
    """Jobs at work come first, then as many of the waiting ones as fit. Each that ends gets a line above."""
    counts = Counter(
        ("at work" if entry.activity else "waiting") if entry.open else entry.report.state for entry in entries
    )
    table = Table(
        *(Column(title, no_wrap=title in ("Folds", "Where")) for title in ("Job", "Folds", "Where", "Now")),
        caption=", ".join(f"{count:,} {state}" for state, count in sorted(counts.items())),
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
    )
    rows = []
    for entry in sorted((entry for entry in entries if entry.open), key=lambda entry: not entry.activity):
        folds = len(entry.options.folds)
        for place, activity in (entry.activity.copy() or {"": "waiting"}).items():
            rows.append([entry.report.title, f"{folds - len(entry.folds_left)}/{folds}", place, activity])
    for row in rows[: max(1, console.height - LINES_AROUND_ROWS)]:
        table.add_row(*(Text(printable(cell), no_wrap=True, overflow="ellipsis") for cell in row))
    return table
