"""A worker as jobs see it: what it prints is put under the job's name, and a failure ends that job alone."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from artbench.base.progress import console, say
from artbench.sweeps import steps
from artbench.sweeps.jobs import Entry, Failure
from artbench.sweeps.workers import Worker

SECONDS_BETWEEN_LOG_LINES = 30


@contextmanager
def attending(worker: Worker, entry: Entry, place: str, activity: str) -> Iterator[None]:
    title, logged = entry.report.title, time.monotonic()

    def show(progress: str) -> None:
        nonlocal logged
        entry.activity[place] = progress
        if not console.is_terminal and time.monotonic() - logged > SECONDS_BETWEEN_LOG_LINES:
            logged = time.monotonic()
            say(f"{title}: {progress}")

    worker.on_progress, worker.on_line = show, lambda line: say(f"{title}: {line}")
    entry.activity[place] = activity
    try:
        yield
    except Failure as failure:
        entry.fail(failure)
    finally:
        del entry.activity[place]


def take_stock(worker: Worker, entry: Entry, place: str) -> None:
    """Read from the job's files which folds are left, and if there are none, sign its result."""
    with attending(worker, entry, place, "Scoring"):
        entry.folds_left = worker.call(steps.folds_left, entry.ticket)
        if not entry.folds_left:
            entry.succeed(worker.call(steps.sign, entry.ticket))
