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

from artbench.base.errors import ArtbenchError
from artbench.base.home import cache_folder
from artbench.base.locks import Busy
from artbench.images.pixel_cache import pixel_store
from artbench.images.sets import ImageFiles
from artbench.plugins.registry import find_model, find_optimizer
from artbench.results.signing import signing_key
from artbench.results.store import SavedResult
from artbench.runner.plan import Plan, RunOptions, make_plan
from artbench.sweeps.jobs import JobReport, Ticket
from artbench.tasks.loading import TaskData, load_task
from artbench.tasks.lookup import open_task
from artbench.tasks.samples import Task

if TYPE_CHECKING:
    from artbench.runner.execution import FoldTrainer
    from artbench.runner.job import Job
    from artbench.runner.workspace import Workspace

Loaded = TypeVar("Loaded")

_open_task: Callable[..., Task] = cache(open_task)
_unpack = cache(pickle.loads)
_tasks: dict[object, tuple[TaskData, bytes] | ArtbenchError] = {}
_alike: dict[object, "Job | ArtbenchError"] = {}
_jobs: dict[str, "Job"] = {}


@cache
def _plan(options: RunOptions) -> Plan:
    return make_plan(options, _open_task(options.task, options.data))


def check(options: RunOptions) -> JobReport:
    plan = _plan(options)
    return JobReport(
        task=plan.task.definition.name,
        model=plan.model.name,
        regime=options.regime,
        optimizer=plan.optimizer.name if plan.optimizer else None,
        fraction=options.fraction,
        tune_lr=options.tune_lr,
        command=plan.command,
    )


def check_machine(out: Path, devices: list[str | None]) -> None:
    from artbench.runner.job import require_writable
    from artbench.training.devices import choose_device

    for device in devices:
        choose_device(device)
    require_writable(out)
    signing_key()


def prepare(options: RunOptions, out: Path) -> Ticket:
    """Download and decode. Features wait for the device that trains the job."""
    from artbench.runner.job import prepare_job

    plan = _plan(options)
    recipe = plan.recipe
    task_key = options.task, options.data, recipe.image_size
    data, rows = _once(_tasks, task_key, lambda: _load(plan))
    alike = _once(_alike, (task_key, options.model, recipe.pretrained), lambda: prepare_job(plan, data))
    job = replace(alike, plan=plan)
    _jobs[job.name] = job
    return Ticket(
        name=job.name,
        out=out,
        options=options,
        recipe=recipe,
        official_recipe=plan.official_recipe,
        checkpoint=job.blueprint.request.checkpoint,
        rows=rows,
    )


def folds_left(ticket: Ticket) -> list[int]:
    workspace = _workspace(ticket)
    return [fold for fold in ticket.options.folds if workspace.needs(fold)]


def has_result(ticket: Ticket) -> bool:
    return _workspace(ticket).result_folder.exists()


def train(ticket: Ticket, fold: int, device: str | None, *, wait: bool) -> bool:
    """Returns False if, without `wait`, another process has the fold."""
    try:
        _trainer(ticket, device).train(fold, wait=wait)
    except Busy:
        return False
    return True


def sign(ticket: Ticket) -> SavedResult:
    from artbench.runner.execution import finish

    return finish(_job(ticket), _workspace(ticket), signing_key())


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
    data = load_task(plan.task, [plan.recipe.image_size])
    # From here on the pixels come from the cache, so the way to the source is left behind.
    task = Task(definition=data.task.definition, reference=data.task.reference)
    data = replace(data, task=task, images=ImageFiles(Path(), {}))
    return data, pickle.dumps(data)


def _workspace(ticket: Ticket) -> "Workspace":
    from artbench.runner.workspace import Workspace

    return Workspace(ticket.out, ticket.name)


@lru_cache(maxsize=1)
def _trainer(ticket: Ticket, device_name: str | None) -> "FoldTrainer":
    from artbench.runner.execution import FoldTrainer
    from artbench.training.devices import choose_device

    device = choose_device(device_name)
    job = _job(ticket)
    # The job before must not count towards this one's peak.
    _trainer.cache_clear()
    gc.collect()
    device.reset_peak_memory()
    return FoldTrainer(job, _workspace(ticket), device)


def _job(ticket: Ticket) -> "Job":
    if ticket.name not in _jobs:
        _jobs[ticket.name] = _redeem(ticket)
    return _jobs[ticket.name]


def _redeem(ticket: Ticket) -> "Job":
    """The job that another process prepared. Its name is worked out afresh, which shows any change in the code."""
    from artbench.runner.job import Job
    from artbench.training.identity import identify
    from artbench.training.networks import Blueprint

    options, recipe = ticket.options, ticket.recipe
    data: TaskData = _unpack(ticket.rows)
    if pixel_store(recipe.image_size).missing(data.digests):
        raise ArtbenchError(
            f"The decoded images are not in {cache_folder()}.",
            "Repeat the command. On a cluster, first set ARTBENCH_HOME and HF_HOME to folders that the nodes share.",
        )
    plan = Plan(
        options=options,
        task=data.task,
        model=find_model(options.model),
        optimizer=find_optimizer(options.optimizer) if options.optimizer else None,
        recipe=recipe,
        official_recipe=ticket.official_recipe,
    )
    blueprint = Blueprint.of(plan.model.spec, recipe.image_size, recipe.pretrained, ticket.checkpoint)
    job = Job(plan=plan, data=data, blueprint=blueprint, identity=identify(blueprint, plan.model.plugin))
    if job.name != ticket.name:
        raise ArtbenchError(
            "The model, the optimizer or a library has changed since the job was prepared.",
            "Repeat the command. On a cluster, the nodes must see the same installation and ARTBENCH_HOME.",
        )
    return job
