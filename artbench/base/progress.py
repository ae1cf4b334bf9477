"""Progress on stderr: bars in a terminal, a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

from artbench.base.text import duration, printable

console = Console(stderr=True, markup=False, highlight=False, emoji=False)
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    MofNCompleteColumn(),
    TextColumn("{task.fields[detail]}", markup=False),
    console=console,
    transient=True,
    refresh_per_second=4,
)


def say(message: str) -> None:
    console.print(printable(message), soft_wrap=True)


@dataclass
class _Log:
    """Where progress goes when there is no terminal for bars."""

    write: Callable[[str], None] = say
    seconds_apart: float = 30


_log = _Log()


def divert_progress(listener: Callable[[str], None]) -> None:
    """For a worker process: hand progress to `listener`, about a line a second."""
    _log.write, _log.seconds_apart = listener, 1


class Bar:
    def __init__(self, task: TaskID, title: str, total: int | None) -> None:
        self._task, self._title, self._total = task, title, total
        self._done = self._found_done = 0
        self._detail = ""
        self._started = self._logged = time.monotonic()

    def advance(self, steps: int = 1) -> None:
        self.update(self._done + steps, self._total)

    def update(self, done: int, total: int | None, detail: str | None = None) -> None:
        now = time.monotonic()
        # A first leap may be work that was found done, as on resuming, so the rate is taken from there on.
        if self._done == 0 and done > 1:
            self._found_done, self._started = done, now
        self._done, self._total, self._detail = done, total, detail or self._detail
        worked = done - self._found_done
        left = f"{duration((now - self._started) * (total - done) / worked)} left" if total and worked > 0 else ""
        remarks = ", ".join(filter(None, [left, self._detail]))
        _bars.update(self._task, completed=done, total=total, detail=remarks)
        if not console.is_terminal and now - self._logged > _log.seconds_apart:
            self._logged = now
            count = f"{done:,} of {total:,}" if total else f"{done:,}"
            _log.write(f"{self._title}: {count}, {remarks}".rstrip(", "))


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Bar]:
    """A bar for the length of the block. Bars may nest."""
    title = printable(title)
    if console.is_terminal:
        _bars.start()
    task = _bars.add_task(title, total=total, detail="")
    try:
        yield Bar(task, title, total)
    finally:
        _bars.remove_task(task)
        if not _bars.tasks and _bars.live.is_started:
            _bars.stop()
