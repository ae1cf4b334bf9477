"""`artbench run`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from artbench.base.files import PathLike
from artbench.base.progress import say
from artbench.base.row_store import DamagedCache
from artbench.protocol.recipes import OFFICIAL_SEED
from artbench.results.signing import signing_key
from artbench.results.store import SavedResult
from artbench.runner.plan import RunOptions, chosen_folds, make_plan
from artbench.tasks.lookup import TaskLike

if TYPE_CHECKING:
    from artbench.runner.dry_run import DryRun


def run(
    task: TaskLike,
    model: PathLike,
    regime: str,
    *,
    optimizer: PathLike | None = None,
    fraction: float = 1.0,
    data: PathLike | None = None,
    out: PathLike = "results",
    device: str | None = None,
    seed: int = OFFICIAL_SEED,
    fold: int | Sequence[int] | None = None,
    max_epochs: int | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
    weights: PathLike | None = None,
    tune_lr: bool = False,
    dry_run: bool = False,
) -> "SavedResult | DryRun":
    """Run a model on a task and write a signed result under `out`. A run that is there already is returned as it is."""
    options = RunOptions(
        task=task,
        model=os.fspath(model),
        regime=regime,
        optimizer=None if optimizer is None else os.fspath(optimizer),
        fraction=fraction,
        data=data,
        seed=seed,
        folds=chosen_folds(fold),
        max_epochs=max_epochs,
        lr=lr,
        batch_size=batch_size,
        weights=None if weights is None else Path(weights).expanduser(),
        tune_lr=tune_lr,
    )
    plan = make_plan(options)

    # Only now, so that a mistake in the options is reported without the wait for torch.
    from artbench.runner.dry_run import estimate_run
    from artbench.runner.execution import finish, train_folds
    from artbench.runner.job import prepare_job, require_writable
    from artbench.runner.workspace import Workspace
    from artbench.training.devices import choose_device

    chosen_device = choose_device(device)
    out = Path(out).expanduser()
    require_writable(out)
    if dry_run:
        return estimate_run(plan, chosen_device)
    key = signing_key()
    chosen_device.reset_peak_memory()
    while True:
        job = prepare_job(plan)
        workspace = Workspace(out, job.name)
        try:
            if workspace.result_folder.exists():
                say("This run is done already. To do it again, choose another --out.")
            else:
                train_folds(job, plan.options.folds, workspace, chosen_device)
        except DamagedCache as damage:
            say(damage.cause)
        else:
            return finish(job, workspace, key)
