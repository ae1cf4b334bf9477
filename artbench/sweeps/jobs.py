"""What a sweep knows of each job while it runs, and what it reports at the end."""

import traceback
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import Path
from typing import Literal

from artbench.base.errors import ArtbenchError, Diverged, explain, wants_tracebacks
from artbench.base.progress import say
from artbench.base.text import percent
from artbench.results.published import Published, published_figures
from artbench.results.schema import Score
from artbench.results.store import SavedResult
from artbench.runner.options import RunOptions
from artbench.runner.workspace import Workspace

LOG_LINES = 200

State = Literal["planned", "done", "failed", "diverged"]


@dataclass(frozen=True, kw_only=True)
class JobReport:
    task: str
    model: str
    regime: str
    optimizer: str | None
    fraction: float
    tune_lr: bool
    command: str
    """Runs this job alone."""
    state: State = "planned"
    done_before: bool = False
    """The result was there when the sweep started."""
    path: Path | None = None
    """The result's folder."""
    official: bool | None = None
    accuracy: Score | None = None
    balanced_accuracy: Score | None = None
    published: Published | None = None
    error: str | None = None
    log: str | None = None

    @property
    def title(self) -> str:
        tuned, fraction = "tuned" if self.tune_lr else "", f"f={self.fraction:g}" if self.fraction != 1 else ""
        return " ".join(filter(None, [self.task, self.model, self.regime, self.optimizer, tuned, fraction]))


@dataclass(frozen=True)
class SweepReport:
    jobs: list[JobReport]

    @property
    def failures(self) -> list[JobReport]:
        """The jobs that failed or diverged."""
        return [job for job in self.jobs if job.error]


@dataclass(frozen=True, kw_only=True)
class PreparedJob:
    """A prepared job as plain data. With the cache, another process needs no network and no image file to train it."""

    name: str
    out: Path
    options: RunOptions
    frozen: bool
    checkpoint: Path | None
    data: bytes
    """The pickled TaskData, which all jobs on a task share."""

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.out, self.name)


@dataclass(eq=False)
class Failure(Exception):
    """Why a step stopped, with what it printed. A crash is any ending that is not an ArtbenchError."""

    kind: Literal["refused", "diverged", "crashed"]
    cause: str
    remedy: str
    log: str = ""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        log, explained = "".join(traceback.format_exception(error)), explain(error)
        if not isinstance(error, ArtbenchError):
            return cls("crashed", explained.cause, explained.remedy, log)
        kind: Literal["refused", "diverged"] = "diverged" if isinstance(error, Diverged) else "refused"
        return cls(kind, error.cause, error.remedy, log if wants_tracebacks() else "")


@dataclass(eq=False)
class SweepJob:
    """One job. Once it has an error it gets no more work."""

    options: RunOptions
    report: JobReport
    folds_left: list[int] = field(default_factory=list)
    activity: dict[str, str] = field(default_factory=dict)
    """What each slot or cluster job is doing for it."""
    prepared: PreparedJob = field(init=False)

    @property
    def open(self) -> bool:
        return self.report.state == "planned"

    def succeed(self, result: SavedResult) -> None:
        metrics = result.metrics
        self.report = replace(
            self.report,
            task=result.task,
            state="done",
            path=result.path,
            official=result.official,
            accuracy=metrics.accuracy,
            balanced_accuracy=metrics.balanced_accuracy,
        )
        if not self.report.done_before:
            say(f"Done: {self.report.title}, {percent(metrics.accuracy.mean)}")

    def fail(self, failure: Failure) -> None:
        if self.open:
            state: State = "diverged" if failure.kind == "diverged" else "failed"
            log = "\n".join(failure.log.splitlines()[-LOG_LINES:])
            self.report = replace(self.report, state=state, error=f"{failure.cause} {failure.remedy}", log=log)
            say(f"{state.capitalize()}: {self.report.title}. {failure.cause}")


def with_published(job: JobReport) -> JobReport:
    setting = attrgetter("task", "model", "regime", "fraction")
    for figure in published_figures():
        if setting(figure) == setting(job) and figure.optimizer in (None, job.optimizer):
            return replace(job, published=figure)
    return job
