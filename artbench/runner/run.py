"""`artbench run`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from artbench.base.errors import ArtbenchError
from artbench.base.files import PathLike, require_writable
from artbench.plugins.contract import Preprocessing
from artbench.plugins.objects import MODULE_WEIGHTS
from artbench.protocol.recipes import OFFICIAL_SEED
from artbench.protocol.settings import GivenSettings
from artbench.results.signing import signing_key
from artbench.results.store import SavedResult
from artbench.runner.given_model import ModelLike, given_model
from artbench.runner.options import RunOptions
from artbench.runner.plan import make_plan
from artbench.tasks.lookup import TaskLike

if TYPE_CHECKING:
    from artbench.runner.dry_run import DryRun


def run(
    task: TaskLike,
    model: ModelLike,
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
    keep: bool = False,
    preprocessing: Preprocessing | None = None,
    compile: bool = False,
    dry_run: bool = False,
) -> "SavedResult | DryRun":
    """Run a model on a task and write a signed result under `out`. A run that is there already is returned as it is.

    `model` may be a torch module, and `preprocessing` is then its normalisation.
    """
    options = RunOptions.of(**locals() | {"model": given_model(model, preprocessing)}, folds=fold, settings=set)
    plan, out = make_plan(options), Path(out).expanduser()
    if plan.model.spec.weights is MODULE_WEIGHTS and not plan.recipe.pretrained:
        raise ArtbenchError(
            f"{regime} gives each fold new random weights, but a module comes with its own.",
            "Use ft to start from those, or give a ModelSpec whose build makes a new network.",
        )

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
    return carry_out(prepare_job(plan), out, chosen_device, key, keep=keep)
