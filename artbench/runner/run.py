"""`artbench run`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from artbench.base.files import PathLike, require_writable
from artbench.protocol.recipes import OFFICIAL_SEED
from artbench.protocol.settings import GivenSettings
from artbench.results.signing import signing_key
from artbench.results.store import SavedResult
from artbench.runner.options import RunOptions
from artbench.runner.plan import make_plan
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
    shots: int | None = None,
    data: PathLike | None = None,
    split: str | None = None,
    group_by: str | None = None,
    out: PathLike = "results",
    device: str | None = None,
    seed: int = OFFICIAL_SEED,
    fold: int | Sequence[int] | None = None,
    max_epochs: int | None = None,
    lr: float | None = None,
    batch_size: int | None = None,
    set: GivenSettings | None = None,
    weights: PathLike | None = None,
    tune_lr: bool = False,
    compile: bool = False,
    dry_run: bool = False,
) -> "SavedResult | DryRun":
    """Run a model on a task and write a signed result under `out`. A run that is there already is returned as it is."""
    plan, out = make_plan(RunOptions.of(**locals(), folds=fold, settings=set)), Path(out).expanduser()

    # Only now, so that a mistake in the options is reported without the wait for torch.
    from artbench.runner.dry_run import estimate_run
    from artbench.runner.execution import carry_out
    from artbench.runner.job import prepare_job
    from artbench.training.devices import choose_device

    chosen_device = choose_device(device)
    require_writable(out)
    if dry_run:
        return estimate_run(plan, replace(plan.adapted(chosen_device), compiles=False))
    key = signing_key()
    return carry_out(prepare_job(plan), out, chosen_device, key)
