"""What a worker or a cluster node does for a job. It remembers what it has loaded, so that nothing is paid twice.

torch is imported inside the steps: the sweep's own process only names them, and `check` does without it.
"""

import gc
import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from artbench.base.errors import ArtbenchError, Unsuited
from artbench.base.files import require_writable
from artbench.base.locks import Busy
from artbench.results.signing import signing_key
from artbench.results.store import SavedResult
from artbench.runner.options import RunOptions
from artbench.runner.plan import Plan, make_plan
from artbench.sweeps.jobs import JobReport, PreparedJob
from artbench.tasks.loading import TaskData, load_task
from artbench.tasks.lookup import open_task
from artbench.tasks.samples import Task

if TYPE_CHECKING:
    from artbench.runner.execution import FoldTrainer
    from artbench.runner.job import Job
    from artbench.training.devices import Device

Loaded = TypeVar("Loaded")

_open_task: Callable[..., Task] = cache(open_task)
_unpack = cache(pickle.loads)
_tasks: dict[object, tuple[TaskData, bytes] | ArtbenchError] = {}
_jobs_by_model: dict[object, "Job | ArtbenchError"] = {}
_jobs: dict[str, "Job"] = {}


@cache
def _plan(options: RunOptions) -> Plan:
    return make_plan(options, _open_task(options.task, options.data))


def check(options: RunOptions) -> JobReport | Unsuited:
    try:
        plan = _plan(options)
    except Unsuited as unsuited:
        return unsuited
    return JobReport(
        task=plan.task.definition.name,
        model=plan.model.name,
        regime=options.regime,
        optimizer=plan.optimizer.name if plan.optimizer else None,
        fraction=options.fraction,
        tune_lr=options.tune_lr,
        seed=options.seed,
        shots=options.shots,
        settings=dict(options.settings),
        command=plan.command,
    )


def check_machine(out: Path) -> None:
    require_writable(out)
    signing_key()


def check_device(name: str | None) -> None:
    _device(name)


def prepare(options: RunOptions, out: Path) -> PreparedJob:
    """Download and decode. Features wait for the device that trains the job."""
    from artbench.runner.job import prepare_job

    plan = _plan(options)
    recipe = plan.recipe
    task_key = options.task, options.data, options.split, options.group_by, recipe.image_size, recipe.framing
    data, pickled = _once(_tasks, task_key, lambda: _load(plan))
    alike = _once(
        _jobs_by_model, (task_key, options.model, recipe.pretrained, recipe.frozen), lambda: prepare_job(plan, data)
    )
    job = replace(alike, plan=plan)
    _jobs[job.name] = job
    return PreparedJob(
        name=job.name,
        out=out,
        options=options,
        frozen=recipe.frozen,
        folds=job.folds,
        checkpoint=job.builder.request.checkpoint,
        data=pickled,
    )


def train(prepared: PreparedJob, fold: int, device: str | None, *, wait: bool) -> bool:
    """Returns False if, without `wait`, another process has the fold."""
    try:
        _trainer(prepared, device).train(fold, wait=wait)
    except Busy:
        return False
    return True


def sign(prepared: PreparedJob) -> SavedResult:
    from artbench.runner.execution import finish

    return finish(_job(prepared), prepared.workspace, signing_key())


def _once(known: dict[object, Loaded | ArtbenchError], key: object, load: Callable[[], Loaded]) -> Loaded:
    """A failure is remembered too, so that a download that fails is not tried again for every job."""
    if key not in known:
        try:
            known[key] = load()
        except ArtbenchError as error:
            known[key] = error
    if isinstance(loaded := known[key], ArtbenchError):
        raise loaded
    return loaded


def _load(plan: Plan) -> tuple[TaskData, bytes]:
    data = load_task(plan.task, [plan.recipe.image_size], framing=plan.recipe.framing)
    # The way to the source is left behind. The images are kept, for whatever the cache may lose.
    task = Task(definition=data.task.definition, reference=data.task.reference)
    data = replace(data, task=task)
    return data, pickle.dumps(data)


@cache
def _device(name: str | None) -> "Device":
    from artbench.training.devices import choose_device

    return choose_device(name)


@lru_cache(maxsize=1)
def _trainer(prepared: PreparedJob, device_name: str | None) -> "FoldTrainer":
    from artbench.runner.execution import FoldTrainer

    device = _device(device_name)
    job = _job(prepared)
    # The job before must not count towards this one's peak.
    _trainer.cache_clear()
    gc.collect()
    return FoldTrainer(job, prepared.workspace, device)


def _job(prepared: PreparedJob) -> "Job":
    """Of a job that another process prepared, the name is worked out afresh, which shows any change in the code."""
    from artbench.runner.job import prepare_job

    if prepared.name not in _jobs:
        data: TaskData = _unpack(prepared.data)
        job = prepare_job(make_plan(prepared.options, data.task), data, prepared.checkpoint)
        if job.name != prepared.name:
            raise ArtbenchError(
                "The model, the optimizer or a library has changed since the job was prepared.",
                "Repeat the command. On a cluster, the nodes must see the same installation and ARTBENCH_HOME.",
            )
        _jobs[job.name] = job
    return _jobs[prepared.name]
