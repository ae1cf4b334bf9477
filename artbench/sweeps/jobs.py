"""What a sweep knows of each job while it runs, and what it reports at the end."""

import statistics
import traceback
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from artbench.base.errors import ArtbenchError, Diverged, explain, wants_tracebacks
from artbench.base.progress import say
from artbench.base.text import percent
from artbench.protocol.recipes import OFFICIAL_SEED
from artbench.protocol.settings import describe_changes
from artbench.results.published import Published, published_figures
from artbench.results.schema import Score
from artbench.results.store import SavedResult
from artbench.runner.options import RunOptions
from artbench.runner.workspace import Workspace

if TYPE_CHECKING:
    from artbench.sweeps.suite import SuiteScore

LOG_LINES = 200

State = Literal["planned", "done", "failed", "diverged"]


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """A job, whatever its seed."""

    task: str
    model: str
    regime: str
    optimizer: str | None
    fraction: float
    tune_lr: bool
    shots: int | None = None
    settings: dict[str, str] = field(default_factory=dict)
    published: Published | None = None

    @property
    def changes(self) -> str:
        return describe_changes(self.shots, self.settings)


@dataclass(frozen=True, kw_only=True)
class JobReport(Experiment):
    seed: int = OFFICIAL_SEED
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
    error: str | None = None
    log: str | None = None

    @property
    def title(self) -> str:
        tuned, fraction = "tuned" if self.tune_lr else "", f"f={self.fraction:g}" if self.fraction != 1 else ""
        seed = "" if self.seed == OFFICIAL_SEED else f"seed {self.seed}"
        words = [self.task, self.model, self.regime, self.optimizer, tuned, fraction, self.changes, seed]
        return " ".join(filter(None, words))


@dataclass(frozen=True)
class MeanAndSd:
    mean: float
    sd: float | None
    """The sample standard deviation; None for a single value."""

    @classmethod
    def of(cls, scores: Sequence[Score | None]) -> "MeanAndSd | None":
        means = [score.mean for score in scores if score]
        return cls(statistics.fmean(means), statistics.stdev(means) if means[1:] else None) if means else None


@dataclass(frozen=True, kw_only=True)
class OverSeeds(Experiment):
    seeds: list[int]
    """Those that gave a result, which alone are in the scores."""
    seeds_without_result: list[int]
    accuracy: MeanAndSd | None
    balanced_accuracy: MeanAndSd | None

    @classmethod
    def of(cls, jobs: Sequence[JobReport]) -> "OverSeeds":
        # A finished job knows its task's built-in name.
        first = min(jobs, key=lambda job: job.path is None)
        return cls(
            **{each.name: getattr(first, each.name) for each in fields(Experiment)},
            seeds=[job.seed for job in jobs if job.path],
            seeds_without_result=[job.seed for job in jobs if not job.path],
            accuracy=MeanAndSd.of([job.accuracy for job in jobs]),
            balanced_accuracy=MeanAndSd.of([job.balanced_accuracy for job in jobs]),
        )


@dataclass(frozen=True)
class SweepReport:
    jobs: list[JobReport]
    over_seeds: list[OverSeeds] = field(default_factory=list)
    """One for each experiment, if any has several seeds."""
    suite: "list[SuiteScore]" = field(default_factory=list)
    """One for each model and regime that has official results on all tasks of the laptop suite."""

    @classmethod
    def of(cls, jobs: "Sequence[SweepJob]") -> "SweepReport":
        reports = [with_published(job.report) for job in jobs]
        experiments = defaultdict(list)
        for job, report in zip(jobs, reports, strict=True):
            experiments[replace(job.options, seed=OFFICIAL_SEED)].append(report)
        return cls(reports, list(map(OverSeeds.of, experiments.values())) if len(experiments) < len(jobs) else [])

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
    folds: tuple[int, ...]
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
    folds: tuple[int, ...] = ()
    """Known once it is prepared."""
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
        if setting(figure) == setting(job) and figure.optimizer in (None, job.optimizer) and not job.shots:
            return replace(job, published=figure)
    return job
