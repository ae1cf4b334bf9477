"""`artbench sweep`."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from artbench.base.errors import ArtbenchError
from artbench.base.files import PathLike
from artbench.base.progress import say
from artbench.runner.plan import RunOptions
from artbench.sweeps import steps
from artbench.sweeps.grid import list_jobs
from artbench.sweeps.jobs import Entry, Failure, SweepReport, with_published
from artbench.sweeps.live_table import live_table
from artbench.sweeps.slots import Scheduler, open_slots
from artbench.sweeps.slurm.cluster import Cluster, clear_logs
from artbench.sweeps.tracking import attending, take_stock
from artbench.sweeps.workers import Worker

Names = PathLike | Sequence[PathLike]


def sweep(
    study: PathLike | None = None,
    *,
    tasks: Names | None = None,
    models: Names | None = None,
    regimes: str | Sequence[str] | None = None,
    optimizers: Names | None = None,
    fractions: float | Sequence[float] | None = None,
    data: PathLike | None = None,
    out: PathLike = "results",
    device: str | None = None,
    gpus: int | str | Sequence[int | str] | None = None,
    slurm: str | Sequence[str] | Mapping[str, object] | None = None,
    seed: int | None = None,
    fold: int | Sequence[int] | None = None,
    max_epochs: int | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
    tune_lr: bool | None = None,
    dry_run: bool = False,
) -> SweepReport:
    """Run every combination of tasks, models, regimes, optimizers and fractions that has no result under `out` yet.

    `study` is a ready-made sweep or a sweep file, which the other options override. A mistake in any job's options
    raises before the first starts. A job that fails later stops no other, and is among the report's `failures`.
    """
    axes = {"tasks": tasks, "models": models, "regimes": regimes, "optimizers": optimizers, "fractions": fractions}
    training = {"max_epochs": max_epochs, "lr": lr, "batch_size": batch_size, "tune_lr": tune_lr}
    jobs = list_jobs(study, axes | training | {"data": data, "seed": seed, "folds": fold})
    out = Path(out).expanduser()
    if gpus is not None and (device is not None or slurm is not None):
        raise ArtbenchError(
            "--gpus chooses this machine's devices itself.", "Leave out --gpus, or --device and --slurm."
        )
    cluster = None if slurm is None else Cluster(slurm, device, out)
    slots = open_slots(["cpu"] if cluster else [device] if gpus is None else _devices(gpus))
    clerk = slots[0].worker
    with ExitStack() as stack:
        for slot in slots:
            stack.callback(slot.worker.stop)
        entries = [_checked(clerk, options) for options in jobs]
        if not dry_run:
            if cluster:
                cluster.check()
            try:
                clerk.call(steps.check_machine, out, [slot.device for slot in slots])
            except Failure as failure:
                raise ArtbenchError(failure.cause, failure.remedy) from None
            stack.enter_context(live_table(entries))
            _prepare(clerk, entries, out)
            if waiting := [entry for entry in entries if entry.open]:
                say(f"Jobs to run: {len(waiting):,} of {len(entries):,}.")
                if cluster:
                    cluster.run(waiting, clerk)
                else:
                    Scheduler(waiting, slots).run()
            clear_logs(out)
    return SweepReport([with_published(entry.report) for entry in entries])


def _devices(gpus: int | str | Sequence[int | str]) -> list[str | None]:
    text = str(gpus) if isinstance(gpus, int | str) else ",".join(map(str, gpus))
    words = text.replace(",", " ").split()
    if not words or not all(re.fullmatch(r"[0-9]+|cuda:[0-9]+|cpu|mps", word) for word in words):
        raise ArtbenchError(f"--gpus cannot be {text!r}.", "Give one GPU number, or cpu, for each slot, such as 0,1.")
    return [f"cuda:{word}" if word.isdigit() else word for word in words]


def _checked(clerk: Worker, options: RunOptions) -> Entry:
    try:
        return Entry(options, clerk.call(steps.check, options), list(options.folds))
    except Failure as failure:
        job = f"{options.model}, {options.regime}, on {options.task}"
        raise ArtbenchError(f"{failure.cause} (The job: {job}.)", failure.remedy) from None


def _prepare(clerk: Worker, entries: list[Entry], out: Path) -> None:
    """Drops an entry that turns out to be an earlier one under another spelling."""
    names: set[str] = set()
    rows: dict[bytes, bytes] = {}
    for entry in entries.copy():
        with attending(clerk, entry, "here", "Preparing"):
            ticket = clerk.call(steps.prepare, entry.options, out.absolute())
            # One copy of a task's rows, however many jobs have it.
            entry.ticket = replace(ticket, rows=rows.setdefault(ticket.rows, ticket.rows))
            if ticket.name in names:
                entries.remove(entry)
                continue
            names.add(ticket.name)
            entry.report = replace(entry.report, done_before=clerk.call(steps.has_result, ticket))
        if entry.open:
            take_stock(clerk, entry, "here")
