"""`artbench sweep`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from artbench.base.errors import ArtbenchError, Unsuited
from artbench.base.files import Locations, PathLike
from artbench.base.progress import say
from artbench.protocol.settings import GivenSettings
from artbench.results.store import load_result
from artbench.runner.options import RunOptions
from artbench.sweeps import steps
from artbench.sweeps.grid import list_jobs
from artbench.sweeps.jobs import Failure, SweepJob, SweepReport
from artbench.sweeps.live_table import live_table
from artbench.sweeps.slots import Scheduler, check_devices, open_slots
from artbench.sweeps.slurm.cluster import Cluster, clear_logs
from artbench.sweeps.suite import suite_scores, suite_tasks
from artbench.sweeps.tracking import refresh, working_on
from artbench.sweeps.workers import Worker


def sweep(
    study: PathLike | None = None,
    *,
    tasks: Locations | None = None,
    models: Locations | None = None,
    regimes: str | Sequence[str] | None = None,
    optimizers: Locations | None = None,
    fractions: float | Sequence[float] | None = None,
    seeds: int | Sequence[int] | None = None,
    shots: int | None = None,
    data: PathLike | None = None,
    split: str | None = None,
    group_by: str | None = None,
    out: PathLike = "results",
    device: str | None = None,
    gpus: int | str | Sequence[int | str] | None = None,
    slurm: str | Sequence[str] | Mapping[str, object] | None = None,
    seed: int | None = None,
    fold: int | Sequence[int] | None = None,
    max_epochs: int | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
    set: GivenSettings | None = None,
    tune_lr: bool | None = None,
    compile: bool | None = None,
    dry_run: bool = False,
) -> SweepReport:
    """Run each combination of tasks, models, regimes, optimizers, fractions and seeds with no result under `out`.

    `study` is a ready-made sweep or a sweep file, which the other options override. A mistake in any job's options
    raises before the first starts. A job that fails later stops no other, and is among the report's `failures`.
    """
    grid = list_jobs(study, locals() | {"folds": fold})
    out = Path(out).expanduser()
    if gpus is not None and (device is not None or slurm is not None):
        raise ArtbenchError(
            "--gpus chooses this machine's devices itself.", "Leave out --gpus, or --device and --slurm."
        )
    cluster = None if slurm is None else Cluster(slurm, device, out)
    slots = open_slots(["cpu"] if cluster else [device] if gpus is None else _devices(gpus))
    worker = slots[0].worker
    with ExitStack() as stack:
        for slot in slots:
            stack.callback(slot.worker.stop)
        jobs = _suited([_checked(worker, options) for options in grid])
        if not dry_run:
            try:
                if cluster:
                    cluster.check()
                else:
                    check_devices(slots)
                worker.call(steps.check_machine, out)
            except Failure as failure:
                raise ArtbenchError(failure.cause, failure.remedy) from None
            stack.enter_context(live_table(jobs))
            _prepare(worker, jobs, out)
            if waiting := [job for job in jobs if job.open]:
                say(f"Jobs to run: {len(waiting):,} of {len(jobs):,}.")
                if cluster:
                    cluster.run(waiting, worker)
                else:
                    Scheduler(waiting, slots).run()
            clear_logs(out)
    results = (load_result(job.report.path) for job in jobs if job.report.path and job.report.task in suite_tasks())
    return replace(SweepReport.of(jobs), suite=suite_scores(results))


def _devices(gpus: int | str | Sequence[int | str]) -> list[str | None]:
    text = str(gpus) if isinstance(gpus, int | str) else ",".join(map(str, gpus))
    words = text.replace(",", " ").split()
    if not words or not all(re.fullmatch(r"[0-9]+|cuda:[0-9]+|cpu|mps", word) for word in words):
        raise ArtbenchError(f"--gpus cannot be {text!r}.", "Give one GPU number, or cpu, for each slot, such as 0,1.")
    return [f"cuda:{word}" if word.isdigit() else word for word in words]


def _checked(worker: Worker, options: RunOptions) -> SweepJob | Unsuited:
    try:
        report = worker.call(steps.check, options)
    except Failure as failure:
        job = f"{options.model}, {options.regime}, on {options.task}"
        raise ArtbenchError(f"{failure.cause} (The job: {job}.)", failure.remedy) from None
    return report if isinstance(report, Unsuited) else SweepJob(options, report)


def _suited(checked: list[SweepJob | Unsuited]) -> list[SweepJob]:
    """A grid may pair options that do not go together. That is a mistake only if it pairs no others."""
    unsuited = [each for each in checked if isinstance(each, Unsuited)]
    if len(unsuited) == len(checked):
        raise unsuited[0]
    for cause, count in Counter(each.cause for each in unsuited).items():
        say(f"{cause} Jobs passed over: {count:,}.")
    return [each for each in checked if isinstance(each, SweepJob)]


def _prepare(worker: Worker, jobs: list[SweepJob], out: Path) -> None:
    """Drops a job that turns out to be an earlier one under another spelling."""
    names: set[str] = set()
    tasks: dict[bytes, bytes] = {}
    for job in jobs.copy():
        with working_on(worker, job, "here", "Preparing"):
            prepared = worker.call(steps.prepare, job.options, out.absolute())
            # One copy of a task's rows, however many jobs have it.
            job.prepared = replace(prepared, data=tasks.setdefault(prepared.data, prepared.data))
            job.folds = prepared.folds
            if prepared.name in names:
                jobs.remove(job)
                continue
            names.add(prepared.name)
            job.report = replace(job.report, done_before=prepared.workspace.result_folder.exists())
        if job.open:
            refresh(worker, job, "here")
