"""Following a job while a worker is busy with it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from artbench.base.errors import Diverged
from artbench.base.progress import console, say
from artbench.sweeps import steps
from artbench.sweeps.jobs import Failure, SweepJob
from artbench.sweeps.workers import Worker

SECONDS_BETWEEN_LOG_LINES = 30


@contextmanager
def working_on(worker: Worker, job: SweepJob, place: str, activity: str) -> Iterator[None]:
    """What the worker prints is put under the job's name, and a failure ends that job alone."""
    title, logged = job.report.title, time.monotonic()

    def show(progress: str) -> None:
        nonlocal logged
        job.activity[place] = progress
        if not console.is_terminal and time.monotonic() - logged > SECONDS_BETWEEN_LOG_LINES:
            logged = time.monotonic()
            say(f"{title}: {progress}")

    worker.on_progress, worker.on_line = show, lambda line: say(f"{title}: {line}")
    job.activity[place] = activity
    try:
        yield
    except Failure as failure:
        job.fail(failure)
    except Diverged as verdict:
        job.fail(Failure.of(verdict))
    finally:
        del job.activity[place]


def refresh(worker: Worker, job: SweepJob, place: str) -> None:
    """Read from the job's files which folds are left, and if there are none, sign its result."""
    with working_on(worker, job, place, "Scoring"):
        job.folds_left = list(filter(job.prepared.workspace.needs, job.options.folds))
        if not job.folds_left:
            job.succeed(worker.call(steps.sign, job.prepared))
